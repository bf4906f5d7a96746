//! What aws-auth holds before mergegate comes.

pub const AS_EKS_LEAVES_IT: &str = "apiVersion: v1
kind: ConfigMap
metadata: {name: aws-auth, namespace: kube-system}
data:
  mapRoles: |
    - rolearn: arn:aws:iam::111122223333:role/node
      username: system:node:{{EC2PrivateDNSName}}
      groups: [system:bootstrappers, system:nodes]
";

const ADMIN: &str = "    - rolearn: arn:aws:iam::111122223333:role/admin
      username: admin:{{SessionName}}
      groups: [system:masters]
";

/// The guides show what becomes of this one.
pub fn in_use() -> String {
    format!("{AS_EKS_LEAVES_IT}{ADMIN}")
}
