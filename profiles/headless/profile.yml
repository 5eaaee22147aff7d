# The base bundle, for scripts and servers: commands run in Docker with no network, and nothing asks for approval.
bundles: [terret]
settings:
  # The folders that an agent may work in. With none, every file operation is denied. --workspace also sets this.
  workspace: []
