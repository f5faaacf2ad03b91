import { runSimulation } from '@cloud-copilot/iam-simulate';

/** moto's own account. */
export const account = '123456789012';
export const region = 'us-east-1';

export const arn = (service, resource) => `arn:aws:${service}:${region}:${account}:${resource}`;

export const stackId = arn('cloudformation', 'stack/kubetender/1');

/** A template's resources with their references resolved, as CloudFormation would create them. */
export function resolveTemplate(
  { Resources },
  { queueHost = 'http://127.0.0.1:1', apiEndpoint = 'https://127.0.0.1:1' } = {},
) {
  const pseudo = {
    'AWS::URLSuffix': 'invalid',
    'AWS::StackId': stackId,
    'AWS::Partition': 'aws',
    'AWS::Region': region,
    'AWS::AccountId': account,
  };

  function attributesOf(id) {
    if (id in pseudo) return { Ref: pseudo[id] };
    const { Type, Properties } = Resources[id];
    const name = (field) => resolve(Properties[field]);
    switch (Type) {
      case 'AWS::IAM::Role':
        return { Ref: id, Arn: `arn:aws:iam::${account}:role/${id}` };
      case 'AWS::SQS::Queue':
        return {
          Ref: `${queueHost}/${account}/${name('QueueName')}`,
          Arn: arn('sqs', name('QueueName')),
          QueueName: name('QueueName'),
        };
      case 'AWS::Events::EventBus':
        return { Ref: name('Name'), Arn: arn('events', `event-bus/${name('Name')}`) };
      case 'AWS::Lambda::Function':
        return {
          Ref: name('FunctionName'),
          Arn: arn('lambda', `function:${name('FunctionName')}`),
        };
      case 'AWS::Logs::LogGroup':
        return {
          Ref: name('LogGroupName'),
          Arn: arn('logs', `log-group:${name('LogGroupName')}:*`),
        };
      case 'AWS::SNS::Topic':
        return { Ref: arn('sns', name('TopicName')) };
      case 'AWS::SSM::Parameter':
        return { Ref: name('Name') };
      default:
        return { Ref: id, Arn: arn('other', id), ApiEndpoint: apiEndpoint };
    }
  }

  function resolve(value) {
    if (Array.isArray(value)) return value.map(resolve);
    if (typeof value !== 'object' || value === null) return value;
    if (value.Ref) return attributesOf(value.Ref).Ref;
    if (value['Fn::GetAtt']) return attributesOf(value['Fn::GetAtt'][0])[value['Fn::GetAtt'][1]];
    if (value['Fn::Join']) return resolve(value['Fn::Join'][1]).join(value['Fn::Join'][0]);
    return Object.fromEntries(Object.entries(value).map(([key, inner]) => [key, resolve(inner)]));
  }

  /** The properties of each resource of a type such as `SQS::Queue`, with its `id`. */
  const all = (type) =>
    Object.entries(Resources)
      .filter(([, { Type }]) => Type === type || Type === `AWS::${type}`)
      .map(([id, { Properties }]) => ({ id, ...resolve(Properties) }));

  const statementsOf = (roleArn) =>
    [...all('IAM::Policy'), ...all('IAM::ManagedPolicy')]
      .filter(({ Roles }) => Roles.includes(roleArn.split('/').at(-1)))
      .flatMap(({ PolicyDocument }) => PolicyDocument.Statement);

  return { all, statementsOf };
}

/** Judged by iam-simulate, which also refuses an unknown action, or a resource of the wrong type. */
export async function isAllowed({ roleArn, statements }, { action, resource, context = {} }) {
  const result = await runSimulation(
    {
      identityPolicies: [{ name: 'own', policy: { Version: '2012-10-17', Statement: statements } }],
      serviceControlPolicies: [],
      resourceControlPolicies: [],
      request: {
        principal: roleArn,
        action,
        resource: { resource, accountId: account },
        contextVariables: JSON.parse(JSON.stringify(context)),
      },
    },
    {},
  );
  if (result.resultType === 'error')
    throw new Error(`Cannot judge ${action} on ${resource}: ${JSON.stringify(result.errors)}`);
  return result.overallResult === 'Allowed';
}
