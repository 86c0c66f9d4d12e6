version: v2
modules:
  - path: protos
lint:
  use:
    - STANDARD
    - COMMENTS
  service_suffix: Classifier
