import { once } from 'node:events';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { startProcess } from '../../../infra/sandbox/process.ts';
import { freePort } from '../../../infra/sandbox/ports.ts';
import { eventually } from '../../support/eventually.ts';
import { standIns } from './stand-ins.ts';
import { arn, isAllowed } from './template.ts';

// moto builds a JSONPath parser for each event that it delivers, which is most of its time.
const motoScript = `
import functools, jsonpath_ng.ext
jsonpath_ng.ext.parse = functools.cache(jsonpath_ng.ext.parse)
from moto.server import main
main()`;

/** The IAM action and resource of a request to a service other than EKS. */
function callOf(service, request, body) {
  if (service === 'lambda') return { action: 'lambda:GetAccountSettings' };
  const target = request.headers['x-amz-target'];
  const input = target ? JSON.parse(body) : Object.fromEntries(new URLSearchParams(body));
  const resource = {
    events: () => `event-bus/${[...new Set(input.Entries?.map((entry) => entry.EventBusName))]}`,
    sqs: () => input.QueueUrl?.split('/').at(-1),
    sns: () => input.TopicArn?.split(':').at(-1),
    secretsmanager: () => `secret:${input.SecretId}-AbCdEf`,
    ssm: () => `parameter${input.Name ?? input.Path}`,
  }[service];
  const operation = (target?.split('.').at(-1) ?? input.Action).replace(/Batch$/, '');
  const action = `${service.replace('monitoring', 'cloudwatch')}:${operation}`;
  return { action, resource: arn(service, resource?.()), input };
}

/** moto, behind a gate that holds each function to its synthesized policy and records its calls. */
export async function startGateway(tools: string, identities, eks) {
  const port = await freePort();
  const moto = startProcess(
    join(tools, 'python'),
    ['-c', motoScript, '-H', '127.0.0.1', '-p', String(port)],
    { environment: process.env },
  );
  const calls = [];
  /** `before` sees each call of a function. It may hold it back, or answer in AWS's place. */
  const world = {
    stackStatus: 'CREATE_IN_PROGRESS',
    heardFrom: [],
    concurrency: 1000,
    before: undefined,
  };
  const own = standIns(eks, world);
  const verdicts = new Map();
  /** What custom resources told CloudFormation, by request id. */
  const responses = new Map();

  async function answer(request, body) {
    if (request.url.startsWith('/cloudformation')) {
      responses.set(JSON.parse(body).RequestId, JSON.parse(body));
      return { status: request.headers['content-type'] ? 403 : 200, body: {} };
    }
    const [keyId, , , service] = /Credential=([^,]+)/
      .exec(request.headers.authorization)[1]
      .split('/');
    const call =
      service === 'eks'
        ? eks.callOf(request.method, request.url.split('?')[0], JSON.parse(body || '{}'))
        : callOf(service, request, body);
    Object.assign(call, own[call.action]?.(call.input));
    // Any other key is the test's own.
    const identity = identities.get(keyId);
    if (identity) {
      const instead = await world.before?.({ ...call, by: identity.name });
      if (instead) return instead;
      const key = JSON.stringify([keyId, call.action, call.resource, call.context]);
      if (!verdicts.has(key)) verdicts.set(key, await isAllowed(identity, call));
      const allowed = verdicts.get(key);
      calls.push({ ...call, by: identity.name, allowed, at: Date.now() });
      if (!allowed) return { status: 403, type: 'AccessDeniedException', body: {} };
    }
    if (call.answer) return call.answer();
    const { authorization, 'content-type': type, 'x-amz-target': target } = request.headers;
    const upstream = await fetch(`http://127.0.0.1:${port}/`, {
      method: 'POST',
      headers: { authorization, 'content-type': type, ...(target && { 'x-amz-target': target }) },
      body,
    });
    return { status: upstream.status, body: await upstream.text() };
  }

  const server = createServer(async (request, response) => {
    const {
      status = 200,
      type,
      body,
    } = await answer(request, await text(request)).catch((error) => ({
      status: 500,
      body: { message: error.message },
    }));
    response.writeHead(status, type && { 'x-amzn-errortype': type });
    response.end(typeof body === 'string' ? body : JSON.stringify(body));
  });
  server.keepAliveTimeout = 0;
  await once(server.listen(0, '127.0.0.1'), 'listening');
  await eventually(() => fetch(`http://127.0.0.1:${port}/moto-api/data.json`));
  return {
    url: `http://127.0.0.1:${server.address().port}`,
    calls,
    server,
    world,
    responses,
    async stop() {
      server.close().closeAllConnections();
      await moto.stop();
    },
  };
}
