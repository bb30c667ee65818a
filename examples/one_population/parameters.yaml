parameters:
  - name: N
    values: [{demes: {FIN: {epochs: {0: start_size}}}}]
    lower_bound: 100
    upper_bound: 1000000
