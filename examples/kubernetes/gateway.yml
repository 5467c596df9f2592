# rota proxy in front of the pods of the Service "api", in the namespace "default".
apiVersion: v1
kind: ServiceAccount
metadata:
  name: rota
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: rota
rules:
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: rota
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: rota}
subjects:
  - {kind: ServiceAccount, name: rota, namespace: default}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: rota
spec:
  replicas: 2
  selector:
    matchLabels: {app: rota}
  template:
    metadata:
      labels: {app: rota}
    spec:
      serviceAccountName: rota
      terminationGracePeriodSeconds: 40 # the sleep below, and the proxy's 25 s for open requests
      containers:
        - name: rota
          image: example.com/rota # an image of yours whose entry point is the rota command
          args:
            - proxy
            - --listen=:8080
            - --status=:9090
            - --kubernetes=default/api:http
          ports:
            - {name: http, containerPort: 8080}
            - {name: status, containerPort: 9090}
          readinessProbe:
            httpGet: {path: /ready, port: status}
            periodSeconds: 2
          livenessProbe: # not /ready: a restart cannot bring the backends back
            tcpSocket: {port: status}
          lifecycle:
            preStop: # keeps serving until the cluster has stopped sending; needs Kubernetes 1.30
              sleep: {seconds: 5}
---
apiVersion: v1
kind: Service
metadata:
  name: rota
spec:
  selector: {app: rota}
  ports:
    - {name: http, port: 80, targetPort: http}
