group: scihazard
task:
  - scihazard_unsafe
  - scihazard_safe
