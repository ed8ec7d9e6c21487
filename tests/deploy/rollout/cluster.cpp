#include "deploy/rollout/cluster.h"

#include <stdexcept>

#include <fmt/core.h>

#include "guest/harness/guest.h"

namespace bpfsamp::test {
namespace {

int free_port() { return port_of(bind_loopback()); }

constexpr char kNodeFiles[] = R"(
cat >/etc/containerd/config.toml <<EOF
version = 2
[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = "localhost/pause:1"
  cni.bin_dir = "/usr/lib/cni"
  containerd.runtimes.runc = { runtime_type = "io.containerd.runc.v2", options.SystemdCgroup = true }
EOF
mkdir -p /etc/cni/net.d
cat >/etc/cni/net.d/10-pods.conflist <<EOF
{"cniVersion": "1.0.0", "name": "pods", "plugins": [{"type": "bridge", "bridge": "pods", "isGateway": true,
  "ipam": {"type": "host-local", "subnet": "10.244.0.0/24"}}]}
EOF
cat >/etc/kubelet.yml <<EOF
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
cgroupDriver: systemd
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
enableServer: false
makeIPTablesUtilChains: false
resolvConf: ""
syncFrequency: 15s
EOF
)";

}  // namespace

Cluster::Cluster(const std::string& version) : api_port_(free_port()) {
  const int etcd_port = free_port();
  start(fmt::format(
      "etcd --unsafe-no-fsync --listen-client-urls http://127.0.0.1:{0} "
      "--advertise-client-urls http://127.0.0.1:{0} --listen-peer-urls http://127.0.0.1:{1}",
      etcd_port, free_port()));
  sh(fmt::format(R"(
      openssl genrsa -out accounts.key
      token=$(openssl rand -hex 16)
      echo "$token,admin,1,system:masters" >tokens
      kubectl config set-cluster test --server https://127.0.0.1:{} --insecure-skip-tls-verify
      kubectl config set-credentials admin --token "$token"
      kubectl config set-context test --cluster test --user admin
      kubectl config use-context test)",
                 api_port_));
  start(fmt::format(
      "{}/bin/kube-apiserver --etcd-servers http://127.0.0.1:{} --secure-port {} --bind-address "
      "127.0.0.1 "
      "--advertise-address 127.0.0.1 --endpoint-reconciler-type none --cert-dir certificates "
      "--token-auth-file tokens --authorization-mode RBAC --allow-privileged "
      "--service-account-issuer test "
      "--service-account-key-file accounts.key --service-account-signing-key-file accounts.key "
      "--disable-admission-plugins ServiceAccount --service-cluster-ip-range 10.96.0.0/24",
      cached(version), etcd_port, api_port_));
  if (!eventually([this] { return shell(in_folder("kubectl get namespace default")).status == 0; },
                  kPatience))
    throw std::runtime_error("no API server:\n" + servers_.back().err());
}

Cluster::~Cluster() {
  if (has_node_) std::ignore = succeeds_on_node("systemctl stop kubelet kubepods.slice containerd");
}

void Cluster::add_node() {
  for (const char* command :
       {"kube-scheduler", "kube-controller-manager --node-monitor-grace-period 10m"})
    start(fmt::format("{} --kubeconfig kubeconfig --secure-port 0 --leader-elect=false", command));
  here(fmt::format("{0} -O forward -R {1}:127.0.0.1:{1} guest", ssh(), api_port_));
  start_kubelet();
  sh("kubectl wait --for=create node/node-1 --timeout 5m; kubectl wait --for=condition=Ready "
     "node/node-1 --timeout 5m");
}

void Cluster::start_kubelet() {
  on_node(kNodeFiles + std::string("systemctl restart containerd"));
  pipe_to_node("ctr -n k8s.io images import -",
               fmt::format("tar -C {} -c known_work | {} localhost/pause:1 /known_work idle",
                           known_work_folder(), source_path("tests/deploy/rollout/make_image")));
  if (!succeeds_on_node("test -x /usr/local/bin/kubelet"))
    pipe_to_node("tar -C /usr/local/bin -x", "tar -c -C " + cached("kubernetes/bin") + " kubelet");
  has_node_ = true;
  pipe_to_node(
      "cat >/etc/kubeconfig; systemd-run -G -u kubelet kubelet --config /etc/kubelet.yml "
      "--kubeconfig /etc/kubeconfig",
      "cat " + files_ / "kubeconfig");
}

void Cluster::add_prometheus() {
  const int proxy_port = free_port();
  prometheus_port_ = free_port();
  sh(fmt::format(R"(
      {0} -O forward -D 127.0.0.1:{1} guest
      cp {2}/alerts.yml .
      sed -e "s|/etc/bpfsamp|$PWD|" -e 's|scheme: https|&\n    proxy_url: socks5://127.0.0.1:{1}|' \
          -e "s|role: pod|&\n        kubeconfig_file: $PWD/kubeconfig|" {2}/prometheus.yml >prometheus.yml)",
                 ssh(), proxy_port, source_path("tools/deploy")));
  start(fmt::format("prometheus --web.listen-address 127.0.0.1:{}", prometheus_port_));
}

std::string Cluster::ask_prometheus(const std::string& expression) const {
  return here(
      fmt::format("curl -sS --retry 10 --retry-all-errors -f 127.0.0.1:{}/api/v1/query "
                  "--data-urlencode query={} | "
                  "jq -r '.data.result[0].value[1] // empty'",
                  prometheus_port_, shell_word(expression)));
}

std::string Cluster::in_folder(const std::string& script) const {
  return fmt::format("cd {0}; export HOME={0} KUBECONFIG={0}/kubeconfig PATH={1}:$PATH\n{2}",
                     files_.path(), cached("kubernetes/bin"), script);
}

std::string Cluster::sh(const std::string& script) const { return here(in_folder(script)); }

void Cluster::start(const std::string& command) {
  servers_.emplace_back(Arguments{"sh", "-c", in_folder("exec " + command)});
}

}  // namespace bpfsamp::test
