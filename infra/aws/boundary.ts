import { ManagedPolicy, PermissionsBoundary } from 'aws-cdk-lib/aws-iam';
import type { Site } from './site.ts';

/** Puts `aws.permissionsBoundary` on every role under the construct, whoever adds it. */
export function applyBoundary({ scope, config }: Site): void {
  const boundary = config.aws.permissionsBoundary;
  if (!boundary) return;
  PermissionsBoundary.of(scope).apply(
    boundary.startsWith('arn:')
      ? ManagedPolicy.fromManagedPolicyArn(scope, 'Boundary', boundary)
      : ManagedPolicy.fromManagedPolicyName(scope, 'Boundary', boundary),
  );
}
