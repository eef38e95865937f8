# A head with a GPU, and spot nodes for workers, on AWS. Set the image and the region, then:
#   ray up cluster/launcher.yaml
#   ray dashboard cluster/launcher.yaml
#   ray job submit --address http://127.0.0.1:8265 --runtime-env cluster/runtime-env.yaml -- spa-ray train ... \
#       --resources.for_learner.on_demand 1 --resources.for_workers.CPU 1 --resources.workers 16
cluster_name: spa-ray
max_workers: 4
idle_timeout_minutes: 5
provider:
  type: aws
  region: us-east-1
auth:
  ssh_user: ubuntu
docker:
  image: YOUR-REGISTRY/spa-ray:0.1.0
  container_name: spa-ray
head_node_type: learner
available_node_types:
  learner:
    resources: {on_demand: 4}
    node_config:
      InstanceType: g5.xlarge
  rollouts:
    min_workers: 0
    max_workers: 4
    resources: {}
    node_config:
      InstanceType: c7a.2xlarge
      InstanceMarketOptions: {MarketType: spot}
cluster_synced_files: []
setup_commands: []  # The image holds everything.
head_setup_commands: []
