# Measures on the farm of kubernetes.yaml every night, and fails the Job on a slowdown.
# The runs and history.html stay on the volume.
#
# The workers must run the same image. When you roll them, roll this too, and name the commit:
#
#   kubectl set image cronjob/onnx-light-nightly nightly=IMAGE
#   kubectl set env cronjob/onnx-light-nightly COMMIT=$(git rev-parse HEAD)

apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: onnx-light-runs
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 20Gi}
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: onnx-light-nightly
spec:
  schedule: "0 2 * * *"
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: 3600
  jobTemplate:
    spec:
      # A slowdown is an answer, not a reason to try again.
      backoffLimit: 0
      activeDeadlineSeconds: 28800
      template:
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          securityContext: {runAsNonRoot: true, runAsUser: 10001, fsGroup: 10001}
          containers:
            - name: nightly
              image: onnx-light-farm:0.1.0
              command: [sh, -efc]
              # The page is renewed even after a night that failed, which still fails the Job.
              args:
                - |
                  status=0
                  onnx-light backend $BACKEND_FLAGS ${COMMIT:+--label commit=$COMMIT} || status=$?
                  onnx-light history $HISTORY_FLAGS -o history.html
                  exit $status
              env:
                - name: REDIS_PASSWORD
                  valueFrom:
                    secretKeyRef: {name: onnx-light, key: password}
                - name: ONNX_LIGHT_BROKER
                  value: redis://:$(REDIS_PASSWORD)@onnx-light-redis:6379/0
                - name: BACKEND_FLAGS
                  value: --mode benchmark --rounds 5
                # Add --accept RUN[:REGEX] for a slowdown that is there to stay.
                - name: HISTORY_FLAGS
                  value: --fail-on-regression 5
              resources:
                requests: {cpu: 500m, memory: 1Gi}
                limits: {memory: 2Gi}
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: {drop: [ALL]}
              volumeMounts:
                - {name: runs, mountPath: /var/lib/onnx-light/state}
                - {name: scratch, mountPath: /var/lib/onnx-light/cache, subPath: cache}
                - {name: scratch, mountPath: /tmp, subPath: tmp}
          volumes:
            - name: runs
              persistentVolumeClaim: {claimName: onnx-light-runs}
            - name: scratch
              emptyDir: {}
