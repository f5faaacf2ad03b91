import { randomBytes, randomUUID } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { gzipSync } from 'node:zlib';
import { compileFilter } from './filter-pattern.ts';
import { lambdaOf } from './lambda.ts';
import { account, region, resolveTemplate } from './template.ts';

const targets = {
  events: 'AWSEvents',
  sqs: 'AmazonSQS',
  secretsmanager: 'secretsmanager',
  ssm: 'AmazonSSM',
  logs: 'Logs_20140328',
};

/** The test's own calls. moto reads only the service from a signature, and jest loads the SDK slowly. */
function clientOf(url) {
  return async (service, operation, input) => {
    const isQuery = service === 'sns';
    const response = await fetch(url, {
      method: 'POST',
      headers: {
        authorization: `AWS4-HMAC-SHA256 Credential=testing/20260101/${region}/${service}/aws4_request, SignedHeaders=host, Signature=0`,
        'content-type': isQuery
          ? 'application/x-www-form-urlencoded'
          : 'application/x-amz-json-1.0',
        ...(!isQuery && { 'x-amz-target': `${targets[service]}.${operation}` }),
      },
      body: isQuery ? new URLSearchParams({ Action: operation, ...input }) : JSON.stringify(input),
    });
    const text = await response.text();
    if (!response.ok) throw new Error(`${service} ${operation}: ${text}`);
    return isQuery ? text : JSON.parse(text || '{}');
  };
}

function unlessItExists(error) {
  if (!/AlreadyExists/.test(error.message)) throw error;
}

/** What CloudWatch Logs invokes a subscriber with. */
export function subscriptionEvent(cluster, lines) {
  const batch = {
    messageType: 'DATA_MESSAGE',
    owner: account,
    logGroup: `/aws/eks/${cluster}/cluster`,
    logStream: 'kube-apiserver-audit-0123456789abcdef',
    logEvents: lines.map((message, id) => ({ id: String(id), timestamp: Date.now(), message })),
  };
  return { awslogs: { data: gzipSync(JSON.stringify(batch)).toString('base64') } };
}

/**
 * Creates a synthesized stack through the services' own APIs, for moto's CloudFormation cannot,
 * and plays the parts of AWS that invoke functions.
 */
export async function deploy(
  stack,
  { tools, gateway, eks, identities, sandbox, apiEndpoint, start = lambdaOf, secrets = new Map() },
) {
  const aws = clientOf(gateway.url);
  const { all, statementsOf } = resolveTemplate(stack.template, {
    queueHost: gateway.url,
    apiEndpoint,
  });
  const nameOf = (functionArn) => functionArn.split(':').at(-1).replace(`${stack.stackName}-`, '');
  const urlOf = (queue) => `${gateway.url}/${account}/${queue.split(':').at(-1)}`;

  const layer = stack.assetPath(all('Lambda::LayerVersion')[0].Content);
  const functions = {};
  for (const properties of all('Lambda::Function')) {
    const identity = {
      name: nameOf(properties.FunctionName),
      keyId: `TEST${identities.size}`,
      secret: randomUUID(),
      sessionToken: `a+b/${randomBytes(600).toString('base64')}==`,
      roleArn: properties.Role,
      statements: statementsOf(properties.Role),
    };
    identities.set(identity.keyId, identity);
    const code = stack.assetPath(properties.Code);
    const endpoint = gateway.url;
    functions[identity.name] = start(properties, { tools, code, layer, identity, endpoint });
  }

  const queues = all('SQS::Queue').sort((one) => (one.RedrivePolicy ? 1 : -1));
  for (const { QueueName, VisibilityTimeout = 30, RedrivePolicy } of queues) {
    const Attributes = {
      VisibilityTimeout: String(VisibilityTimeout),
      RedrivePolicy: JSON.stringify(RedrivePolicy),
    };
    await aws('sqs', 'CreateQueue', { QueueName, Attributes });
  }
  const sources = all('Lambda::EventSourceMapping').map((mapping) => ({
    url: urlOf(mapping.EventSourceArn),
    size: mapping.BatchSize,
    invoke: (Records) => functions[nameOf(mapping.FunctionName)].invoke({ Records }),
  }));

  for (const { Name } of all('Events::EventBus'))
    await aws('events', 'CreateEventBus', { Name }).catch(unlessItExists);
  for (const { id, EventBusName, EventPattern, Targets } of all('Events::Rule')) {
    const pattern = JSON.stringify(EventPattern);
    await aws('events', 'PutRule', { Name: id, EventBusName, EventPattern: pattern });
    await aws('events', 'PutTargets', {
      Rule: id,
      EventBusName,
      Targets: Targets.map(({ Id, Arn }) => ({ Id, Arn })),
    });
  }
  for (const { TopicName } of all('SNS::Topic'))
    await aws('sns', 'CreateTopic', { Name: TopicName });
  for (const { Name } of all('SecretsManager::Secret').filter((one) => !secrets.has(one.Name))) {
    secrets.set(Name, randomBytes(24).toString('hex'));
    await aws('secretsmanager', 'CreateSecret', { Name, SecretString: secrets.get(Name) });
  }

  const state = { auditAs: 'prod', isRunning: true, problems: [] };
  const auditLines = () => readFileSync(sandbox.auditLog, 'utf8').split('\n').slice(0, -1);
  let forwarded = auditLines().length;
  async function forwardAudit() {
    const lines = auditLines().slice(forwarded);
    forwarded += lines.length;
    const cluster = state.auditAs;
    const filter = eks.clusters.get(cluster)?.filters?.get(stack.stackName);
    const keeps = filter ? compileFilter(filter.filterPattern) : () => false;
    const kept = lines.filter((line) => keeps(JSON.parse(line)));
    // In small batches, for moto takes so long over ten events that the function would give up.
    while (kept.length > 0) {
      const event = subscriptionEvent(cluster, kept.splice(0, 2));
      const invoke = () => functions[nameOf(filter.destinationArn)].invoke(event);
      // Lambda tries an asynchronous invocation three times.
      await invoke().catch(invoke).catch(invoke);
    }
    await sleep(200);
  }

  async function receive(QueueUrl, MaxNumberOfMessages = 10) {
    const input = { QueueUrl, MaxNumberOfMessages, WaitTimeSeconds: 2 };
    return (await aws('sqs', 'ReceiveMessage', input)).Messages ?? [];
  }
  async function poll({ url, size, invoke }) {
    const messages = await receive(url, Math.min(size, 10));
    if (messages.length === 0) return;
    const result = await invoke(
      messages.map(({ MessageId, Body }) => ({ messageId: MessageId, body: Body })),
    );
    const failed = result?.batchItemFailures?.map(({ itemIdentifier }) => itemIdentifier) ?? [];
    for (const { MessageId, ReceiptHandle, Body } of messages) {
      if (failed.includes(MessageId)) state.problems.push(Body);
      else await aws('sqs', 'DeleteMessage', { QueueUrl: url, ReceiptHandle });
    }
  }
  async function repeat(step) {
    while (state.isRunning) await step().catch((error) => state.problems.push(error.message));
  }
  let loops = [];

  /** What a function's schedule does, or with `only` its other one. */
  function tick(name, only?) {
    const [input] = all('Scheduler::Schedule')
      .filter(({ Target }) => nameOf(Target.Arn) === name)
      .map(({ Target }) => JSON.parse(Target.Input))
      .filter((one) => one.only === only);
    return functions[name].invoke(input);
  }

  return {
    all,
    aws,
    functions,
    secrets,
    state,
    urlOf,
    receive,
    tick,
    start() {
      state.isRunning = true;
      const notifying = functions.notify ? [() => tick('notify')] : [];
      loops = [forwardAudit, ...notifying, ...sources.map((source) => () => poll(source))].map(
        repeat,
      );
    },
    async rest() {
      state.isRunning = false;
      await Promise.all(loops);
    },
    /** Sends a cluster's custom resource a request, and returns what it tells CloudFormation. */
    async customResource(
      RequestType,
      cluster,
      { properties, on = functions.install, ...more } = {},
    ) {
      const { id, ...ResourceProperties } = [
        ...all('Custom::KubetenderManifests'),
        ...all('Custom::KubetenderSubscriptions'),
      ].find(({ Cluster }) => Cluster === cluster);
      const RequestId = randomUUID();
      await on.invoke({
        RequestType,
        RequestId,
        ResponseURL: `${gateway.url}/cloudformation`,
        StackId: stack.id,
        LogicalResourceId: id,
        ResourceProperties: { ...ResourceProperties, ...properties },
        ...(RequestType !== 'Create' && { PhysicalResourceId: `kubetender/${cluster}` }),
        ...more,
      });
      return gateway.responses.get(RequestId);
    },
  };
}
