# shellcheck shell=bash disable=SC2034
# The lab's addresses. A lab has one family, so nothing can pass by falling back to the other.
case ${LAB_IP_FAMILY:=ipv4} in
  ipv4)
    NODE_ADDRESS=10.99.0.1 NODE_HOST=10.99.0.1 NODE_BLOCK=10.99.0.0/24
    SERVICES=10.96.0.0/16 API_SERVICE=10.96.0.1
    PODS=10.244.0.0/21 NODE_PODS=10.244.0.0/22 WORKER_PODS=10.244.4.0/22
    WORKER_GATEWAY=10.98.0.1 WORKER_ADDRESS=10.98.0.2 LINK_BITS=30
    ANY_ADDRESS=0.0.0.0 IPTABLES=iptables
    ;;
  ipv6)
    NODE_ADDRESS=fd00:10:99::1 NODE_HOST='[fd00:10:99::1]' NODE_BLOCK=fd00:10:99::/112
    SERVICES=fd00:10:96::/112 API_SERVICE=fd00:10:96::1
    PODS=fd00:10:244::/56 NODE_PODS=fd00:10:244::/64 WORKER_PODS=fd00:10:244:1::/64
    WORKER_GATEWAY=fd00:10:98::1 WORKER_ADDRESS=fd00:10:98::2 LINK_BITS=126
    ANY_ADDRESS=:: IPTABLES=ip6tables
    ;;
  *) echo "lab: LAB_IP_FAMILY is ipv4 or ipv6, not $LAB_IP_FAMILY" >&2; exit 1 ;;
esac
