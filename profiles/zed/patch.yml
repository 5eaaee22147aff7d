rows:
  - id: acp
    plugin: Terret::ACP::Service
    config: {}
    after: loop

  # To use the operating system's own sandbox in place of Docker:
  # - id: sandbox
  #   plugin: Terret::Sandbox::Native
  #   config: {}

  # To be asked before each call that changes something:
  # - id: approvals
  #   disabled: false
