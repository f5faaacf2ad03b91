// moto's EKS has neither access entries nor a real endpoint, so this plays both in front of a sandbox.
import { createHash, createHmac } from 'node:crypto';
import { once } from 'node:events';
import { createServer, request as forward } from 'node:https';
import { dropStaleSockets } from '../../../functions/shared/kubernetes/pool.ts';
import { selfSignedCertificate } from '../../../infra/host/certificate.ts';
import { account, arn, region } from './template.ts';

const signedParameters = [
  'Algorithm',
  'Credential',
  'Date',
  'Expires',
  'Security-Token',
  'Signature',
  'SignedHeaders',
];
const knownParameters = ['Action', 'Version', ...signedParameters.map((name) => `X-Amz-${name}`)];

const sha256 = (text) => createHash('sha256').update(text).digest('hex');
const hmac = (key, text) => createHmac('sha256', key).update(text).digest();
const escape = (text) =>
  encodeURIComponent(text).replace(
    /[!'()*]/g,
    (character) => `%${character.charCodeAt(0).toString(16).toUpperCase()}`,
  );

/** The verifier's rules and then STS's check of the signature. Returns the caller, or throws. */
export function verifyToken(token: string, cluster: string, identities) {
  const demand = (holds, rule) => {
    if (!holds) throw new Error(`The token breaks a rule: ${rule}`);
  };
  const [, encoded] = /^k8s-aws-v1\.([\w-]+)$/.exec(token) ?? [];
  demand(encoded && token.length <= 4096, 'prefix, unpadded base64url and length');
  const url = new URL(Buffer.from(encoded, 'base64url').toString());
  demand(url.origin === `https://sts.${region}.amazonaws.com` && url.pathname === '/', 'host');
  const keys = [...url.searchParams.keys()];
  demand(
    keys.every((key) => knownParameters.includes(key)) && new Set(keys).size === keys.length,
    'parameters',
  );
  const { 'X-Amz-Signature': signature, ...query } = Object.fromEntries(url.searchParams);
  demand(query.Action === 'GetCallerIdentity', 'action');
  demand(query['X-Amz-SignedHeaders'] === 'host;x-k8s-aws-id', 'signed headers');
  demand(Number(query['X-Amz-Expires']) <= 900, 'expiry');
  const date = query['X-Amz-Date'];
  const signedAt = Date.parse(date.replace(/(....)(..)(..)T(..)(..)/, '$1-$2-$3T$4:$5:'));
  demand(Date.now() - signedAt < 900_000, 'age');

  const [keyId, ...scope] = query['X-Amz-Credential'].split('/');
  const identity = identities.get(keyId);
  demand(identity?.sessionToken === query['X-Amz-Security-Token'], 'session');
  demand(scope.slice(1).join('/') === `${region}/sts/aws4_request`, 'scope');
  const pairs = Object.keys(query)
    .sort()
    .map((key) => `${key}=${escape(query[key])}`);
  const headers = `host:${url.host}\nx-k8s-aws-id:${cluster}\n`;
  const canonical = ['GET', '/', pairs.join('&'), headers, 'host;x-k8s-aws-id', sha256('')];
  const text = ['AWS4-HMAC-SHA256', date, scope.join('/'), sha256(canonical.join('\n'))];
  const key = scope.reduce(hmac, `AWS4${identity.secret}`);
  demand(hmac(key, text.join('\n')).toString('hex') === signature, 'signature');
  return identity;
}

/** Each cluster is a path on one server, and all lead to the same sandbox. */
export async function startEks(sandbox, identities) {
  const tls = selfSignedCertificate(['127.0.0.1']);
  const clusters = new Map();
  /** Each token that was presented, with the cluster that it was presented to. */
  const tokens = new Map();
  const connections = new Map();

  /** One for each user, so that a request needs no handshake of its own. */
  function connectionFor(user) {
    if (!connections.has(user)) connections.set(user, sandbox.connectionFor(user));
    return connections.get(user);
  }

  function userOf(cluster, token) {
    tokens.set(token, cluster.name);
    const entry = cluster.entries.get(verifyToken(token, cluster.name, identities).roleArn);
    // A new entry takes a while to work.
    if (!entry || entry.refusals-- > 0) throw new Error('No access entry');
    return entry.policyArn?.endsWith('/AmazonEKSClusterAdminPolicy') ? 'admin' : entry.username;
  }

  const server = createServer(tls, async (request, response) => {
    const [, name, path] = /^\/([^/]+)(.*)$/.exec(request.url);
    const cluster = clusters.get(name);
    cluster.requests++;
    if (cluster.isDark) return request.destroy();
    await cluster.onRequest?.(request);
    let connection;
    try {
      connection = connectionFor(userOf(cluster, request.headers.authorization.slice(7)));
    } catch (error) {
      return response.writeHead(401).end(JSON.stringify({ message: error.message }));
    }
    const { agent, headers } = await connection.credentials(false);
    dropStaleSockets(agent);
    const options = { method: request.method, agent, headers: { ...request.headers, ...headers } };
    const upstream = forward(connection.server + path, options, (answer) =>
      answer.pipe(response.writeHead(answer.statusCode, answer.headers)),
    );
    request.pipe(upstream.on('error', () => response.destroy()));
  });
  // Else it may close a connection just as a function uses it again.
  server.keepAliveTimeout = 0;
  await once(server.listen(0, '127.0.0.1'), 'listening');

  /** One call of the EKS API: what IAM is asked, and the answer if it agrees. */
  function callOf(method, path, body) {
    const [, , name, part, principal, policies] = path.split('/').map(decodeURIComponent);
    if (!name) {
      const answer = () => ({ body: { clusters: [...clusters.keys()] } });
      return { action: 'eks:ListClusters', resource: '*', answer };
    }
    const cluster = clusters.get(name);
    const error = (status, type) => ({ status, type, body: { message: type } });
    const call = (action, resource, answer, needsEntry = false) => ({
      action: `eks:${action}`,
      resource,
      // An access entry does not have its cluster's tags.
      context: needsEntry
        ? {
            'eks:principalArn': principal,
            'eks:username': cluster?.entries.get(principal)?.username,
          }
        : {
            'eks:principalArn': body.principalArn,
            'eks:username': body.username,
            ...Object.fromEntries(
              Object.entries(cluster?.described.tags ?? {}).map(([key, value]) => [
                `aws:ResourceTag/${key}`,
                value,
              ]),
            ),
          },
      answer: () =>
        !cluster || (needsEntry && !cluster.entries.has(principal))
          ? error(404, 'ResourceNotFoundException')
          : (answer() ?? { body: {} }),
    });
    const own = arn('eks', `cluster/${name}`);
    if (!part)
      return call('DescribeCluster', own, () => ({ body: { cluster: cluster.described } }));
    if (!principal && method === 'GET') {
      const list = () => ({ body: { accessEntries: [...cluster.entries.keys()] } });
      return call('ListAccessEntries', own, list);
    }
    if (!principal) {
      return call('CreateAccessEntry', own, () => {
        if (cluster.described.accessConfig.authenticationMode === 'CONFIG_MAP')
          return error(400, 'InvalidRequestException');
        if (cluster.entries.has(body.principalArn)) return error(409, 'ResourceInUseException');
        cluster.entries.set(body.principalArn, {
          username: body.username,
          refusals: body.username === 'kubetender-install' ? cluster.refusals : 0,
        });
      });
    }
    const role = principal.split('/').at(-1);
    const entry = arn('eks', `access-entry/${name}/role/${account}/${role}/1`);
    const found = cluster?.entries.get(principal);
    const [action, answer] = {
      'POST policies': ['AssociateAccessPolicy', () => void (found.policyArn = body.policyArn)],
      'DELETE policies': ['DisassociateAccessPolicy', () => void delete found.policyArn],
      'GET policies': [
        'ListAssociatedAccessPolicies',
        () => ({ body: { associatedAccessPolicies: found.policyArn ? [found] : [] } }),
      ],
      'DELETE entry': ['DeleteAccessEntry', () => void cluster.entries.delete(principal)],
      'GET entry': ['DescribeAccessEntry', () => ({ body: { accessEntry: found } })],
    }[`${method} ${policies ? 'policies' : 'entry'}`];
    return call(action, entry, answer, true);
  }

  return {
    clusters,
    tokens,
    callOf,
    server,
    add(name, more = {}) {
      const described = {
        name,
        arn: arn('eks', `cluster/${name}`),
        version: '1.33',
        status: 'ACTIVE',
        endpoint: `https://127.0.0.1:${server.address().port}/${name}`,
        certificateAuthority: { data: Buffer.from(tls.cert).toString('base64') },
        logging: { clusterLogging: [{ types: ['audit'], enabled: true }] },
        accessConfig: { authenticationMode: 'API' },
        ...more,
      };
      clusters.set(name, {
        name,
        described,
        entries: new Map(),
        filters: new Map(),
        requests: 0,
        refusals: 0,
      });
      return clusters.get(name);
    },
    stop() {
      server.close().closeAllConnections();
    },
  };
}
