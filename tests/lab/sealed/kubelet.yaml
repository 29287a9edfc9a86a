apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
# Lets the kubelet carry on when it cannot lower its OOM score or raise its limits.
featureGates: {KubeletInUserNamespace: true}
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
volumePluginDir: /var/lib/kubelet/volume-plugins
cgroupDriver: cgroupfs
failSwapOn: false
maxPods: 250
kubeAPIQPS: 500
kubeAPIBurst: 1000
# Images cannot be pulled again, and the disk is the machine's.
imageGCHighThresholdPercent: 100
evictionHard: {nodefs.available: 0%, imagefs.available: 0%}
localStorageCapacityIsolation: false
# Only the lab's own network reaches the kubelet.
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
resolvConf: ""
clusterDNS: ["NODE_ADDRESS"]
clusterDomain: cluster.local
