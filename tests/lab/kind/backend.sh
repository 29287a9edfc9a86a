# shellcheck shell=bash disable=SC2034
# A kind cluster. Commands enter its node's network namespace, so tests see what they see on the sealed node.
. "$LAB/network.sh"
CLUSTER=poolwarden-lab
NODE=$CLUSTER-control-plane
WORKER=$CLUSTER-worker
if [ "$LAB_IP_FAMILY" = ipv4 ]; then
  DNS_ADDRESS=10.96.0.10 ADDRESS_FIELD=IPAddress
else
  DNS_ADDRESS=fd00:10:96::a ADDRESS_FIELD=GlobalIPv6Address
fi
MANIFEST=/etc/kubernetes/manifests/kube-apiserver.yaml

node_pid() { docker inspect --format '{{.State.Pid}}' $NODE 2>/dev/null | grep -vx 0; }

start_node() {
  sed "s/IP_FAMILY/$LAB_IP_FAMILY/" "$LAB/kind/cluster.yaml" >"$STATE/cluster.yaml"
  kind create cluster --name $CLUSTER --image "kindest/node:v$K8S_VERSION.0" --kubeconfig "$STATE/kubeconfig" \
    --config "$STATE/cluster.yaml"
  "$LAB/run" kubectl config set-cluster kind-$CLUSTER --server https://127.0.0.1:6443
  "$LAB/run" kubectl taint node $NODE node-role.kubernetes.io/control-plane-
  stop_worker
  "$LAB/run" kubectl delete node $WORKER
  "$LAB/run" ip address add "$NODE_ADDRESS" dev lo
  # Tests change what a name resolves to, and cannot wait 30 seconds for it.
  "$LAB/run" kubectl get configmap coredns --namespace kube-system --output yaml |
    sed -E 's/(ttl|cache) 30/\1 1/' | "$LAB/run" kubectl replace -f -
  "$LAB/run" kubectl rollout restart deployment coredns --namespace kube-system
}

stop_node() { kind delete cluster --name $CLUSTER --kubeconfig "$STATE/kubeconfig"; }

in_worker() { docker exec $WORKER "$@"; }

# start_worker IMAGE...
start_worker() {
  docker start $WORKER >/dev/null
  in_worker ip route add "$NODE_BLOCK" via "$(docker inspect --format "{{.NetworkSettings.Networks.kind.$ADDRESS_FIELD}}" $NODE)"
  retry 60 kind load docker-image --name $CLUSTER --nodes $WORKER "$@"
}

stop_worker() { docker kill $WORKER >/dev/null 2>&1 || true; }

stop_apiserver() { docker exec $NODE mv $MANIFEST /held.yaml; }
start_apiserver() { docker exec $NODE sh -c "[ ! -e /held.yaml ] || mv /held.yaml $MANIFEST"; }

prepare_images() { :; }
use_pause_image() { :; }
has_image() { docker exec $NODE crictl inspecti "$1" >/dev/null 2>&1; }

# load_image NAME TARGET DOCKERFILE
load_image() {
  docker build --tag "$1" --target "$2" --file "$3" .
  kind load docker-image --name $CLUSTER --nodes $NODE "$1"
}
