# From the repository's root: docker build --file cluster/Dockerfile --tag spa-ray .
FROM python:3.14-slim

# g++ compiles the update, KubeRay's probes call wget, the cluster launcher calls rsync, and the rest lets MuJoCo draw.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends g++ wget rsync libegl1 libgl1 libgl1-mesa-dri \
    && rm -r /var/lib/apt/lists

WORKDIR /opt/spa-ray
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY spa_ray spa_ray
COPY configs configs
# The cluster launcher's autoscaler needs boto3 on AWS.
RUN pip install --no-cache-dir --constraint constraints.txt . boto3
ENV RAY_USAGE_STATS_ENABLED=0
