# Build the image from Containerfile and put its name below. Then make the secret:
#   kubectl create namespace bpfsamp
#   openssl req -x509 -newkey rsa:3072 -nodes -days 365 -subj /CN=bpfsamp \
#     -addext subjectAltName=DNS:bpfsamp -keyout tls.key -out tls.crt
#   openssl rand -hex 32 >token
#   kubectl -n bpfsamp create secret generic bpfsamp --from-file=tls.crt --from-file=tls.key --from-file=token
#   kubectl apply --validate=warn -f daemonset.yml
# Kubernetes before 1.30 warns of appArmorProfile, and later ones of the annotation that it replaced.
apiVersion: v1
kind: Namespace
metadata:
  name: bpfsamp
  labels:
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: bpfsamp
  namespace: bpfsamp
data:
  bpfsamp.toml: |
    listen = ":9747"
    tls-cert = "/secret/tls.crt"
    tls-key = "/secret/tls.key"
    token-file = "/secret/token"
    host-root = "/proc/1/root"

    [query.cpu]
    by = ["container", "pod", "namespace", "unit", "workload", "image"]
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: bpfsamp
  namespace: bpfsamp
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: bpfsamp}
  # A pod is ready once all its queries run, so a bad configuration stops at the first node.
  updateStrategy:
    rollingUpdate: {maxUnavailable: 1}
  minReadySeconds: 10
  template:
    metadata:
      labels: {app.kubernetes.io/name: bpfsamp}
      annotations: {container.apparmor.security.beta.kubernetes.io/bpfsamp: unconfined}
    spec:
      hostPID: true # Binaries, and the runtime's files, are opened through /proc.
      automountServiceAccountToken: false
      tolerations: [{operator: Exists}]
      nodeSelector: {kubernetes.io/os: linux}
      containers:
        - name: bpfsamp
          image: localhost/bpfsamp:latest
          imagePullPolicy: IfNotPresent
          args: [serve, --config, /config/bpfsamp.toml, --store, /var/lib/bpfsamp, --host-name, "$(NODE_NAME)"]
          env: [{name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}]
          terminationMessagePolicy: FallbackToLogsOnError
          ports: [{name: https, containerPort: 9747}]
          startupProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            timeoutSeconds: 10
            periodSeconds: 2
            failureThreshold: 90
          readinessProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            timeoutSeconds: 10
            periodSeconds: 30
          livenessProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            timeoutSeconds: 10
            periodSeconds: 30
          resources:
            requests: {cpu: 10m, memory: 64Mi}
            limits: {memory: 512Mi}
          securityContext:
            readOnlyRootFilesystem: true
            # The runtimes' own profiles forbid bpf() or reading other containers' processes.
            seccompProfile: {type: Unconfined}
            appArmorProfile: {type: Unconfined}
            seLinuxOptions: {type: spc_t}
            capabilities:
              drop: [ALL]
              # SYS_ADMIN is only for uprobes, and for kernel.perf_event_paranoid above 2.
              # With SETUID, SETGID and KILL, the helpers that parse other pods' files are not root.
              add: [BPF, PERFMON, SYS_PTRACE, DAC_READ_SEARCH, CHECKPOINT_RESTORE, SYSLOG, IPC_LOCK, SYS_NICE,
                    SETUID, SETGID, KILL, SYS_ADMIN]
          volumeMounts:
            - {name: config, mountPath: /config, readOnly: true}
            - {name: secret, mountPath: /secret, readOnly: true}
            - {name: cgroups, mountPath: /host/sys/fs/cgroup, readOnly: true}
            - {name: tracing, mountPath: /sys/kernel/tracing, readOnly: true}
            - {name: store, mountPath: /var/lib/bpfsamp}
      volumes:
        - {name: config, configMap: {name: bpfsamp}}
        - {name: secret, secret: {secretName: bpfsamp}}
        - {name: cgroups, hostPath: {path: /sys/fs/cgroup}}
        - {name: tracing, hostPath: {path: /sys/kernel/tracing}}
        - {name: store, hostPath: {path: /var/lib/bpfsamp, type: DirectoryOrCreate}}
