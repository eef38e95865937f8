# ray job submit --runtime-env cluster/runtime-env.yaml -- spa-ray train ...
# The nodes need spa-ray itself, as the Dockerfile installs it. This sends the current folder, with your env and log.
working_dir: .
excludes: [.git, .venv, runs]
env_vars:
  RAY_JOB_STOP_WAIT_TIME_S: "60"  # Ray's 3 s would not let the jobs in flight come back after `ray job stop`.
