# shellcheck shell=bash disable=SC2034
# A Kubernetes node in its own namespaces, with no route out. It needs no Docker and no image registry.
. "$LAB/network.sh"
. "$LAB/sealed/cgroup.sh"
. "$LAB/sealed/images.sh"
DNS_ADDRESS=$NODE_ADDRESS

WORKER=lab-worker

# A pid can be reused, so the process must also work in the node's folder.
pid_of() {
  local pid
  read -r pid 2>/dev/null <"$STATE/$1/pid" && [ "/proc/$pid/cwd" -ef "$STATE/$1" ] && echo "$pid"
}

node_pid() { pid_of node; }
in_node() { nsenter --target "$(node_pid)" --mount --net --pid "$@"; }
in_worker() { nsenter --target "$(pid_of worker)" --mount --net --pid "$@"; }

# boot node|worker
boot() {
  # A copy, so that the node outlives this checkout.
  install -d -m 700 "$STATE/$1"
  cp "$LAB"/sealed/* "$LAB/network.sh" "$STATE/$1"
  (
    cd "$STATE/$1" || exit
    enter_new_cgroup "$1"
    # setsid forks and exits, so the node is the only process left in its cgroup.
    exec env -i PATH="$PATH" STATE="$STATE" LAB_IP_FAMILY="$LAB_IP_FAMILY" \
      unshare --net --mount --pid --uts --ipc --cgroup setsid --fork ./init "$1"
  ) </dev/null >"$STATE/log/$1.log" 2>&1 9>&-
}

# The kernel ends every process of a PID namespace along with its first.
halt() {
  local pid
  if pid=$(pid_of "$1"); then kill -KILL "$pid"; fi
  retry 60 remove_cgroup "$1"
}

start_node() {
  apt_install containerd=containerd runc=runc /usr/lib/cni/bridge=containernetworking-plugins iptables=iptables \
    conntrack=conntrack runsc=runsc buildah=buildah mmdebstrap=mmdebstrap \
    /usr/share/keyrings/debian-archive-keyring.gpg=debian-archive-keyring
  # A reply from a pod on the same bridge must pass the packet filter to get its Service's address back.
  [ -d /proc/sys/net/bridge ] || modprobe br_netfilter || say "pods cannot reach Services: load br_netfilter on the host"
  prepare_cgroups
  boot node
  retry 30 test -e "$STATE/kubeconfig"
}

stop_node() { halt worker && halt node; }

# start_worker IMAGE...
start_worker() {
  local image
  rm -rf --one-file-system "$STATE/worker"
  boot worker
  retry 10 pid_of worker
  in_node ip link delete worker0 2>/dev/null || true
  "$LAB/run" ip link add worker0 up type veth peer name eth0 netns "$(pid_of worker)"
  in_node ip address add "$WORKER_GATEWAY/$LINK_BITS" dev worker0
  in_node ip route add "$WORKER_PODS" via "$WORKER_ADDRESS"
  retry 30 in_worker ctr version
  for image in localhost/poolwarden/sandbox:lab "$@"; do
    images export - "$image" | in_worker ctr --namespace k8s.io images import - >/dev/null
  done
}

stop_worker() { halt worker; }

# The other two would back off from a lost API server, and hold up the tests that follow.
stop_apiserver() {
  local program
  for program in "$STATE"/node/kube-{apiserver,controller-manager,scheduler}; do
    touch "$program.hold"
    # shellcheck disable=SC2016
    in_node bash -c 'kill -KILL "$(<"$0")"' "$program.pid"
  done
}

start_apiserver() { rm -f "$STATE"/node/*.hold; }
