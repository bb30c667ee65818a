description: An ancestor splits into two demes that exchange migrants. The values are first guesses.
time_units: generations
demes:
  - name: ancestor
    epochs: [{start_size: 8000, end_time: 1000}]
  - name: north
    ancestors: [ancestor]
    epochs: [{start_size: 8000}]
  - name: south
    ancestors: [ancestor]
    epochs: [{start_size: 8000}]
migrations:
  - {demes: [north, south], rate: 5.0e-5}
