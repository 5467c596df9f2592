# Each pod takes its ordinal as its worker, and keeps that worker's ceiling on its
# own volume. Give every other StatefulSet a datacenter number of its own.
#
# This needs Kubernetes 1.28 or later, which gives each pod its ordinal as a label.
apiVersion: v1
kind: Service
metadata:
  name: gateway
spec:
  clusterIP: None # a StatefulSet needs a headless Service
  selector: {app: gateway}
  ports:
    - {name: http, port: 8080}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: gateway
spec:
  serviceName: gateway
  replicas: 3 # at most 32 in the default layout
  selector:
    matchLabels: {app: gateway}
  template:
    metadata:
      labels: {app: gateway}
    spec:
      containers:
        - name: rota
          image: example.com/rota # an image of yours whose entry point is the rota command
          args:
            - proxy
            - --listen=:8080
            - --dns=api.default.svc.cluster.local:8080
            - --datacenter=1
            - --worker=$(POD_INDEX)
            - --id-store=/var/lib/rota
          env:
            - name: POD_INDEX
              valueFrom:
                fieldRef:
                  fieldPath: metadata.labels['apps.kubernetes.io/pod-index']
          ports:
            - containerPort: 8080
          readinessProbe:
            tcpSocket: {port: 8080}
          volumeMounts:
            - {name: ids, mountPath: /var/lib/rota}
  volumeClaimTemplates:
    - metadata:
        name: ids
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 16Mi}
