# yaml-language-server: $schema=../schema/jobtide.json
#
# A ScaledObject written for KEDA, which jobtide runs unedited, through an HPA. It scales on
# requests or on CPU, whichever asks for more. While Prometheus is down, it keeps 5 replicas or more.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: shop
spec:
  scaleTargetRef:
    name: shop
  minReplicaCount: 2
  maxReplicaCount: 30
  fallback:
    failureThreshold: 3
    replicas: 5
  triggers:
    - type: prometheus
      metadata:
        serverAddress: http://prometheus.monitoring.svc:9090
        query: sum(rate(http_requests_total{app="shop"}[2m]))
        threshold: "100" # requests a second per replica
    - type: cpu
      metricType: Utilization
      metadata:
        value: "70"
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: shop
spec:
  selector:
    matchLabels:
      app: shop
  template:
    metadata:
      labels:
        app: shop
    spec:
      containers:
        - name: web
          image: registry.example.com/shop:1.4.0
          resources:
            requests:
              cpu: 250m
