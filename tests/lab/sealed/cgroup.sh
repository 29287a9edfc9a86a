# shellcheck shell=bash
# A node's own cgroup, so that the kubelet sees none of the machine's and leaves none behind.

is_cgroup_v2() { [ -e /sys/fs/cgroup/cgroup.controllers ]; }

# Version 1 nests under the caller's, whose limits then hold. Version 2 cannot: a cgroup that has processes
# may not hand controllers to its children.
# cgroup_folders NODE
cgroup_folders() {
  local controllers path folder
  if is_cgroup_v2; then
    echo "/sys/fs/cgroup/poolwarden-$1"
    return
  fi
  while IFS=: read -r _ controllers path; do
    folder=/sys/fs/cgroup/${controllers#name=}
    [ -n "$controllers" ] || folder=/sys/fs/cgroup/unified
    [ ! -d "$folder" ] || echo "$folder${path%/}/poolwarden-$1"
  done </proc/self/cgroup
}

# Only the machine's true root, which has no cgroup.type, may both hold processes and hand on controllers. A container's
# processes therefore move one level down, where the container's limits still hold.
hand_on_controllers() {
  local root=/sys/fs/cgroup pids pid
  if [ -e $root/cgroup.type ]; then
    mkdir -p $root/init
    mapfile -t pids <$root/cgroup.procs
    # A process may have ended since it was listed.
    for pid in "${pids[@]}"; do echo "$pid" 2>/dev/null >$root/init/cgroup.procs || true; done
  fi
  echo +cpu +cpuset +memory +pids >$root/cgroup.subtree_control
}

prepare_cgroups() {
  is_cgroup_v2 || return 0
  [ -w /sys/fs/cgroup/cgroup.subtree_control ] || fail "/sys/fs/cgroup is read-only: a container must be privileged"
  # A process may be born in the root while the others move.
  retry 5 hand_on_controllers
}

enter_new_cgroup() {
  local folder file
  cgroup_folders "$1" >"$STATE/$1.cgroups"
  while read -r folder; do
    mkdir -p "$folder"
    if [[ $folder = /sys/fs/cgroup/cpuset/* ]]; then
      for file in cpuset.cpus cpuset.mems; do cat "$folder/../$file" >"$folder/$file"; done
    fi
    echo $BASHPID >"$folder/cgroup.procs"
  done <"$STATE/$1.cgroups"
}

remove_cgroup() {
  local folder
  [ -e "$STATE/$1.cgroups" ] || return 0
  while read -r folder; do
    [ ! -d "$folder" ] || find "$folder" -depth -type d -delete || return
  done <"$STATE/$1.cgroups"
}
