#!/usr/bin/env bash
# Runs a real Kubernetes of one node, and an image registry, until stdin ends. Both live in namespaces of
# their own, with no route out, and answer on this machine's loopback. Once they are ready it prints a folder:
#
#   admin.conf  a kubeconfig with every right
#   registry    the registry's address, which is the same here and on the node
#   bin/        kubectl, and ctr for use on the node
#   node        a pid whose namespaces are the node's, for nsenter
#   api.pid     the API server's pid on the node; it is started again whenever it ends
#   kubelet.pid the kubelet's
#
# The programs are unpacked into the cache, not installed. Without root, it needs passwordless sudo.
source "$(dirname "$0")/../../tools/lib.sh"

version=1.34.3
node_address=10.88.0.1

unpack() (
  local package
  [[ ! -f $programs/pause.tar ]] || return 0
  from_conda_forge "$programs" kubernetes-{server,node,client}=$version etcd
  cd "$programs"
  download() { apt-get -qq -o APT::Sandbox::User=root download containerd containernetworking-plugins docker-registry; }
  download || { as_root apt-get -qq update && download; }
  for package in *.deb; do dpkg --extract "$package" debian && rm "$package"; done
  # Every pod needs an image whose one process holds its namespaces.
  mkdir pause
  cc -x c -static -o pause/pause - <<<$'#include <unistd.h>\nint main(void) { return pause(); }'
  tar -C pause -c . | podman import --quiet --change 'ENTRYPOINT ["/pause"]' - localhost/hh-pause
  podman save --quiet --output pause.part localhost/hh-pause
  podman rmi localhost/hh-pause
  mv pause.part pause.tar
)

# await COMMAND…: until it succeeds.
await() {
  local deadline=$((SECONDS + 300))
  until "$@" &>/dev/null; do
    ((SECONDS < deadline)) || die "The cluster did not start: $* still fails. $(tail -n 2 ./*.log)"
    sleep 0.3
  done
}

make_node() {
  local setting
  mount --make-rshared /
  mount -t tmpfs tmpfs /run
  mkdir lib log cni
  mount --bind lib /var/lib
  mount --bind log /var/log
  hostname node
  ip link set lo up
  ip link add cni0 up type bridge
  ip address add $node_address/24 dev cni0
  # These belong to the whole machine, and the kubelet would set them. It is shown copies that agree with it.
  for setting in vm/{overcommit_memory=1,panic_on_oom=0} kernel/{panic=10,panic_on_oops=1} \
    kernel/keys/root_{maxkeys=1000000,maxbytes=25000000}; do
    echo "${setting#*=}" >"/run/${setting##*/}"
    [[ ! -e /proc/sys/${setting%=*} ]] || mount --bind "/run/${setting##*/}" "/proc/sys/${setting%=*}"
  done
}

write_settings() {
  local flags=(--cert-dir "$PWD/pki" --kubernetes-version "$version" --apiserver-advertise-address "$node_address")
  kubeadm init phase certs all "${flags[@]}" --apiserver-cert-extra-sans 127.0.0.1
  kubeadm init phase kubeconfig all "${flags[@]}" --kubeconfig-dir "$PWD"
  cat >cni/pods.conflist <<END
{ "cniVersion": "1.0.0", "name": "pods", "plugins": [
  { "type": "bridge", "bridge": "cni0", "isGateway": true, "ipam": { "type": "host-local", "subnet": "10.88.0.0/24" } } ] }
END
  cat >containerd.toml <<END
version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "localhost/hh-pause:latest"
cni = { bin_dir = "$programs/debian/usr/lib/cni", conf_dir = "$PWD/cni" }
disable_apparmor = true
disable_hugetlb_controller = true
restrict_oom_score_adj = true
END
  cat >kubelet.yaml <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication: { x509: { clientCAFile: $PWD/pki/ca.crt } }
cgroupsPerQOS: false
enforceNodeAllocatable: []
evictionHard: { nodefs.available: 0%, imagefs.available: 0% }
failSwapOn: false
imageGCHighThresholdPercent: 100
makeIPTablesUtilChains: false
oomScoreAdj: 0
resolvConf: ""
END
  cat >registry.yaml <<END
{ version: 0.1, storage: { filesystem: { rootdirectory: /var/lib/registry } }, http: { addr: "$(<registry)" } }
END
}

keep_api_server() {
  while true; do
    kube-apiserver --etcd-servers http://127.0.0.1:2379 --advertise-address $node_address \
      --authorization-mode Node,RBAC --client-ca-file pki/ca.crt --service-cluster-ip-range 10.96.0.0/12 \
      --tls-cert-file pki/apiserver.crt --tls-private-key-file pki/apiserver.key \
      --kubelet-client-certificate pki/apiserver-kubelet-client.crt \
      --kubelet-client-key pki/apiserver-kubelet-client.key --kubelet-preferred-address-types InternalIP \
      --service-account-issuer https://kubernetes.default.svc --service-account-key-file pki/sa.pub \
      --service-account-signing-key-file pki/sa.key &
    echo $! >api.pid
    wait $! || true
  done
}

# As pid 1 of the namespaces, whose end is the end of every pod.
be_node() {
  local api_port=$1
  export KUBECONFIG=$PWD/super-admin.conf PATH=$programs/bin:$programs/debian/usr/bin:$PATH:/usr/sbin
  unset {http,https}_proxy {HTTP,HTTPS}_PROXY
  cut -d ' ' -f 4 /proc/self/stat >node # this is still the machine's /proc, where `cut` has us as its parent
  mount -t proc proc /proc
  make_node
  write_settings &>kubeadm.log
  containerd --config containerd.toml &>containerd.log &
  docker-registry serve registry.yaml &>registry.log &
  etcd --data-dir /run/etcd &>etcd.log &
  keep_api_server &>api.log &
  socat UNIX-LISTEN:api.sock,fork,mode=666 TCP:127.0.0.1:6443,nodelay &>socat.log &
  socat UNIX-LISTEN:registry.sock,fork,mode=666 "TCP:$(<registry),nodelay" &>>socat.log &
  await ctr --namespace k8s.io images import "$programs/pause.tar"
  await kubectl get --raw /readyz
  kubectl create clusterrolebinding exec --clusterrole system:kubelet-api-admin --user kube-apiserver-kubelet-client >&2
  kube-controller-manager --kubeconfig controller-manager.conf --leader-elect=false --use-service-account-credentials \
    --root-ca-file pki/ca.crt --service-account-private-key-file pki/sa.key &>controllers.log &
  kube-scheduler --kubeconfig scheduler.conf --leader-elect=false &>scheduler.log &
  kubelet --config kubelet.yaml --kubeconfig kubelet.conf --node-ip $node_address &>kubelet.log &
  echo $! >kubelet.pid
  await kubectl wait --for condition=Ready node/node
  await kubectl get serviceaccount default
  sed "s/$node_address:6443/127.0.0.1:$api_port/" "$KUBECONFIG" >admin.conf
  pwd
  cat >/dev/null
  ctr --namespace k8s.io containers list --quiet >container.ids
}

if [[ ${1:-} == --node ]]; then
  programs=$2
  be_node "$3"
  exit
fi

programs=$cache/kubernetes-$version
[[ -f $programs/pause.tar ]] || locked Kubernetes unpack >&2 </dev/null

folder=$(mktemp -d /var/tmp/hh-cluster-XXXXXX)
relays=()
finish() {
  local id
  kill "${relays[@]}"
  # Cgroups outlive the namespaces.
  [[ ! -f container.ids ]] || while read -r id; do
    as_root rmdir /sys/fs/cgroup/{,*/}k8s.io/"$id" 2>/dev/null || true
  done <container.ids
  as_root rm -rf "$folder"
}
trap finish EXIT
cd "$folder"

# relay SOCKET: from a free port on this machine's loopback, which it leaves in `port`.
relay() {
  socat -d -d -lf "$1.log" TCP-LISTEN:0,bind=127.0.0.1,fork,nodelay,backlog=128 "UNIX:$1" </dev/null &>/dev/null &
  relays+=($!)
  await grep 'listening on' "$1.log"
  port=$(sed -n '/listening on/ { s/.*://p; q }' "$1.log")
}
relay registry.sock
echo "127.0.0.1:$port" >registry
relay api.sock
mkdir bin
ln -s "$programs"/{bin/kubectl,debian/usr/bin/ctr} bin/
as_root unshare --net --mount --uts --pid --fork --kill-child "$root/spec/support/cluster.sh" --node "$programs" "$port"
