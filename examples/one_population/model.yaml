description: One population of constant size. Give the deme the name of your population.
time_units: generations
demes:
  - name: FIN
    epochs: [{start_size: 10000}]
