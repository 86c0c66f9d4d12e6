# Headless: gRPC keeps its connections open, so clients balance over the pods' own addresses.
apiVersion: v1
kind: Service
metadata:
  name: margrave
spec:
  clusterIP: None
  selector: { app.kubernetes.io/name: margrave }
  ports:
    - { name: grpc, port: 50051, targetPort: grpc, appProtocol: grpc }
    - { name: metrics, port: 9464, targetPort: metrics }
