# Push the image to your registry and name it below, then:
#
#   kubectl create secret generic onnx-light --from-literal=password=$(openssl rand -hex 24)
#   kubectl apply -f kubernetes.yaml

apiVersion: v1
kind: Service
metadata:
  name: onnx-light-redis
spec:
  selector: {app: onnx-light-redis}
  ports:
    - port: 6379
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: onnx-light-redis
spec:
  replicas: 1
  # Two at once would split the farm.
  strategy: {type: Recreate}
  selector:
    matchLabels: {app: onnx-light-redis}
  template:
    metadata:
      labels: {app: onnx-light-redis}
    spec:
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, runAsUser: 999}
      containers:
        - name: redis
          image: redis:7-alpine
          # Runs keep the results, so Redis needs no disk.
          args: [redis-server, --requirepass, $(REDIS_PASSWORD), --save, "", --maxmemory, 4gb]
          env:
            - name: REDIS_PASSWORD
              valueFrom:
                secretKeyRef: {name: onnx-light, key: password}
          ports:
            - containerPort: 6379
          readinessProbe:
            tcpSocket: {port: 6379}
          resources:
            requests: {cpu: 250m, memory: 256Mi}
            # Above its maxmemory, so that a case too large is an error and not the end of Redis.
            limits: {memory: 5Gi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: onnx-light-worker
spec:
  replicas: 2
  # An old pod goes first: with a worker on every node, a new one would find no place.
  strategy:
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
  selector:
    matchLabels: {app: onnx-light-worker}
  template:
    metadata:
      labels: {app: onnx-light-worker}
    spec:
      automountServiceAccountToken: false
      # Long enough for the task in hand.
      terminationGracePeriodSeconds: 120
      securityContext: {runAsNonRoot: true, runAsUser: 10001, fsGroup: 10001}
      # One worker to a node, so that pods share neither cores nor caches.
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {app: onnx-light-worker}
      containers:
        - name: worker
          image: onnx-light-farm:0.1.0
          args: [worker, --threads, "1"]
          workingDir: /var/lib/onnx-light
          env:
            - name: REDIS_PASSWORD
              valueFrom:
                secretKeyRef: {name: onnx-light, key: password}
            - name: ONNX_LIGHT_BROKER
              value: redis://:$(REDIS_PASSWORD)@onnx-light-redis:6379/0
          # Whole cores, and requests equal to limits: then the kubelet's static CPU manager policy
          # gives the pod cores of its own. Without that policy it gets a quota on shared cores,
          # and its times are worthless.
          resources:
            requests: {cpu: "2", memory: 8Gi}
            limits: {cpu: "2", memory: 8Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: home, mountPath: /var/lib/onnx-light}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: home, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
