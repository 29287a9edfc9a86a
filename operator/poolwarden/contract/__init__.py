"""What the operator, the pods and the CLI share.

The operator writes a Bundle (in a Secret) and a Grant (in a pod annotation); the pod answers with a Report.
Decoding ignores unknown fields, so an operator may be newer than its pods.
"""
