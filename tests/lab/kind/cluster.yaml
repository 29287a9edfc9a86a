kind: Cluster
apiVersion: kind.x-k8s.io/v1alpha4
networking:
  ipFamily: IP_FAMILY
  # The lab dials this address in either family, so the API server's certificate must name it.
  apiServerAddress: 127.0.0.1
nodes:
  - role: control-plane
  - role: worker
    kubeadmConfigPatches:
      - |
        kind: JoinConfiguration
        nodeRegistration:
          taints: [{key: lab/worker, effect: NoSchedule}]
