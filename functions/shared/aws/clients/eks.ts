import { DescribeClusterCommand, EKSClient, type Cluster } from '@aws-sdk/client-eks';
import { SignatureV4 } from '@smithy/signature-v4';
import { minute } from '../../../../events/duration.ts';
import type { Connection } from '../../kubernetes/connection.ts';
import { CredentialsError } from '../../kubernetes/errors.ts';
import { tokenConnection } from '../../kubernetes/token-connection.ts';
import { variable } from '../environment.ts';
import { clientOptions, ignoring } from './options.ts';

const eks = new EKSClient(clientOptions);

/** EKS takes a token for 15 minutes. */
const tokenLifetime = 10 * minute;

/** A presigned GetCallerIdentity URL that is good for this cluster alone. Signing calls nothing. */
async function signToken(cluster: string): Promise<string> {
  const region = variable('AWS_REGION');
  const hostname = `sts.${region}.amazonaws.com${region.startsWith('cn-') ? '.cn' : ''}`;
  const { credentials, sha256 } = eks.config;
  const { query = {} } = await new SignatureV4({
    service: 'sts',
    region,
    credentials,
    sha256,
  }).presign(
    {
      method: 'GET',
      protocol: 'https:',
      hostname,
      path: '/',
      query: { Action: 'GetCallerIdentity', Version: '2011-06-15' },
      headers: { host: hostname, 'x-k8s-aws-id': cluster },
    },
    { expiresIn: 60 },
  );
  const pairs = Object.entries(query).map(
    ([key, value]) => `${key}=${encodeURIComponent(String(value))}`,
  );
  const url = `https://${hostname}/?${pairs.join('&')}`;
  return `k8s-aws-v1.${Buffer.from(url).toString('base64url')}`;
}

export interface EksAccess {
  server: string;
  /** In PEM. */
  ca: string;
}

/** Undefined if the cluster is gone, or is being deleted. */
export async function describeCluster(name: string, client = eks): Promise<Cluster | undefined> {
  const command = new DescribeClusterCommand({ name });
  const found = await client.send(command).catch(ignoring('ResourceNotFoundException'));
  return found?.cluster?.status === 'DELETING' ? undefined : found?.cluster;
}

export function accessTo({ name = '', endpoint, certificateAuthority }: Cluster): EksAccess {
  if (!endpoint || !certificateAuthority?.data)
    throw new CredentialsError(`The EKS cluster ${name} has no endpoint yet`);
  return { server: endpoint, ca: Buffer.from(certificateAuthority.data, 'base64').toString() };
}

/** A connection as this function's role. */
export function eksConnection(name: string, access: EksAccess): Connection {
  let current: { token: string; until: number } | undefined;
  return tokenConnection({
    ...access,
    async token(renew) {
      if (renew || !current || Date.now() > current.until) {
        current = { token: await signToken(name), until: Date.now() + tokenLifetime };
      }
      return current.token;
    },
  });
}
