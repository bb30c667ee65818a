parameters:
  - name: Na
    values: [{demes: {ancestor: {epochs: {0: start_size}}}}]
  - name: T
    values: [{demes: {ancestor: {epochs: {0: end_time}}}}]
  - name: N0
    values: [{demes: {north: {epochs: {0: start_size}}}}]
  - name: N1
    values: [{demes: {south: {epochs: {0: start_size}}}}]
  - name: m
    values: [{migrations: {0: rate}}]
    upper_bound: 0.01
