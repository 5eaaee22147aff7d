# The base bundle, served to an editor: commands run in Docker with no network, and nothing asks for approval.
bundles: [terret]
plugins: [terret/acp]
settings:
  # The folders that an agent may work in. With none, every file operation is denied. The editor cannot add one.
  workspace: []
