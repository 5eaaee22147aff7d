# For one person at their own machine. `trt` uses this profile when no --profile is given.
bundles: [terret]
plugins: [terret/acp]
settings:
  # The folder that `trt` started in. Started in / or in your home folder itself, it says so and grants nothing.
  workspace: [.]
