# A learner on a GPU and four workers on CPUs. Set the image, the bucket and the secret, then: kubectl apply -f this file
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: spa-ray
spec:
  entrypoint: >-
    spa-ray train --config /opt/spa-ray/configs/hopper-medium.yaml --out s3://YOUR-BUCKET/runs/hopper
    --resources.gpus 1 --resources.workers 4 --resources.for_workers.CPU 1 --resources.for_workers.rollouts 1
  backoffLimit: 10  # Each retry starts a new cluster and repeats the command, which resumes from `out`.
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    rayVersion: 2.61.0
    authOptions:
      mode: token
    headGroupSpec:
      rayStartParams:
        num-cpus: "0"  # The head holds the run's own process, and with it a copy of the data.
      template:
        spec:
          containers:
            - name: head
              image: &image YOUR-REGISTRY/spa-ray:0.1.0
              envFrom:
                - secretRef:
                    name: spa-ray-s3  # AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY. Only the head needs them.
              resources:
                requests: {cpu: "2", memory: 8Gi}
                limits: {cpu: "2", memory: 8Gi}
    workerGroupSpecs:
      - groupName: learner
        replicas: 1
        minReplicas: 1
        maxReplicas: 1
        rayStartParams: {}
        template:
          spec:
            containers:
              - name: learner
                image: *image
                resources:
                  requests: {cpu: "2", memory: 8Gi, nvidia.com/gpu: "1"}
                  limits: {cpu: "2", memory: 8Gi, nvidia.com/gpu: "1"}
      - groupName: rollouts  # These may be spot nodes.
        replicas: 4
        minReplicas: 4
        maxReplicas: 4
        rayStartParams:
          resources: '"{\"rollouts\": 1}"'
        template:
          spec:
            containers:
              - name: worker
                image: *image
                resources:
                  requests: {cpu: "1", memory: 3Gi}
                  limits: {cpu: "1", memory: 3Gi}
