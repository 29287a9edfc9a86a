# shellcheck shell=bash
# The programs that tests find under tests/lab/run.
KUBERNETES=$CACHE/kubernetes-$K8S_VERSION
POSTGRESQL=$SHARED/postgresql-$PG_VERSION
JDBC_JAR=/usr/share/java/postgresql.jar

# Unpacked and not installed, because the package would start a system service.
unpack_prometheus() (
  [ ! -d "$CACHE/prometheus" ] || exit 0
  command -v apt-get >/dev/null || { command -v prometheus promtool >/dev/null && exit 0; fail "install prometheus"; }
  say "unpacking prometheus"
  cd "$(mktemp -d)" || exit
  chmod a+rwx .
  apt-get update -qq
  # Newer releases package promtool apart.
  # shellcheck disable=SC2046
  apt-get download -qq prometheus $(apt-cache pkgnames promtool)
  for package in *.deb; do dpkg --extract "$package" unpacked; done
  mv unpacked "$CACHE/prometheus"
  rm -r "$PWD"
)

install_tools() {
  mkdir -p "$CACHE"
  apt_install ip=iproute2 nft=nftables openssl=openssl node=nodejs npm=npm java=default-jdk-headless \
    "$JDBC_JAR=libpostgresql-jdbc-java" /usr/share/doc/ruby-activerecord=ruby-activerecord /usr/share/doc/ruby-pg=ruby-pg
  unpack_prometheus
  conda_install "$POSTGRESQL" "postgresql=$PG_VERSION"
  conda_install "$KUBERNETES" kubernetes-{server,node,client}="$K8S_VERSION" \
    kubernetes-helm=4 kubernetes-kind etcd coredns
}

# Links, because a conda folder's own openssl, clear and the like would shadow the system's.
link_tools() {
  mkdir "$STATE/bin"
  ln -s -t "$STATE/bin" "$KUBERNETES"/bin/{kube*,helm,kind,etcd*,coredns} "$POSTGRESQL"/bin/{pg*,postgres,psql,initdb}
  [ ! -d "$CACHE/prometheus" ] || ln -s -t "$STATE/bin" "$CACHE"/prometheus/usr/bin/prom*
}
