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

enter_new_cgroup() {
  local folder file
  cgroup_folders "$1" >"$STATE/$1.cgroups"
  if is_cgroup_v2; then echo +cpu +cpuset +memory +pids >/sys/fs/cgroup/cgroup.subtree_control; fi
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
