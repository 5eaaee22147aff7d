rows:
  # To run commands on the host, with all that your user can reach:
  # - id: sandbox
  #   plugin: Terret::Exec::SandboxNone
  #   config: {}
