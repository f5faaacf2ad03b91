import { Environment } from '@marcbachmann/cel-js';
import { kinds } from '../../events/kinds.ts';
import { ApiError } from '../../functions/shared/kubernetes/errors.ts';
import { matchesSelector } from '../../functions/shared/kubernetes/selectors.ts';

// Validating admission policies, by their real CEL. Nothing here knows what kubetender's says.

export const Policy = 'ValidatingAdmissionPolicy';
export const Binding = 'ValidatingAdmissionPolicyBinding';

/** What a request says besides its object. */
export interface Call {
  dryRun?: boolean;
  subresource?: string;
  fieldManager?: string;
  user?: string;
}

const cel = new Environment({
  unlistedVariablesAreDyn: true,
  homogeneousAggregateLiterals: false,
  enableOptionalTypes: true,
});
const compiled = new Map<string, (context: object) => unknown>();

function evaluate(expression: string, context: object) {
  if (!compiled.has(expression)) compiled.set(expression, cel.parse(expression));
  return compiled.get(expression)(context);
}

function matches(constraints, { request, object, oldObject }) {
  const { resourceRules, objectSelector } = constraints ?? {};
  const resource = [request.resource.resource, request.subResource].filter(Boolean).join('/');
  const isListed = ({ operations, resources }) =>
    operations.some((one) => one === '*' || one === request.operation) &&
    resources.includes(resource);
  const isSelected = (one) => one && matchesSelector(objectSelector, one.metadata.labels);
  return (
    (resourceRules?.some(isListed) ?? true) &&
    (!objectSelector || [object, oldObject].some(isSelected))
  );
}

/** Variables are evaluated when they are first used, and match conditions cannot see them. */
function withVariables(definitions, context) {
  const whole = { ...context, variables: {} };
  for (const { name, expression } of definitions) {
    let value;
    const get = () => (value ??= evaluate(expression, whole));
    Object.defineProperty(whole.variables, name, { get, enumerable: true });
  }
  return whole;
}

function refusalBy({ policy, binding }, context) {
  const { matchConstraints, matchConditions = [], variables = [], validations = [] } = policy.spec;
  if (!matches(matchConstraints, context) || !matches(binding.spec.matchResources, context)) return;
  if (!matchConditions.every(({ expression }) => evaluate(expression, context))) return;
  const whole = withVariables(variables, context);
  const failed = validations.find(({ expression }) => !evaluate(expression, whole));
  if (!failed) return;
  const { reason = 'Invalid', messageExpression, message } = failed;
  const why = messageExpression ? evaluate(messageExpression, whole) : message;
  return new ApiError(
    reason === 'Forbidden' ? 403 : 422,
    reason,
    `${Policy} '${policy.metadata.name}' with binding '${binding.metadata.name}' denied request: ${why}`,
  );
}

/** The policies that a binding tells to deny. */
export const bound = (policies, bindings) =>
  bindings
    .filter(({ spec }) => spec.validationActions.includes('Deny'))
    .flatMap((binding) =>
      policies
        .filter(({ metadata }) => metadata.name === binding.spec.policyName)
        .map((policy) => ({ policy, binding })),
    );

/** Throws if a policy refuses the change. An expression that fails throws its own error. */
export function admit(inForce, oldObject = null, object = null, call: Call) {
  const { kind, metadata } = object ?? oldObject;
  const {
    dryRun = false,
    subresource,
    fieldManager,
    user = 'system:kube-controller-manager',
  } = call;
  // As on the wire, what is empty is left out.
  const request = {
    operation: !oldObject ? 'CREATE' : object ? 'UPDATE' : 'DELETE',
    resource: { resource: kinds[kind].resource },
    ...(subresource && { subResource: subresource }),
    name: metadata.name,
    dryRun,
    userInfo: { username: user, groups: ['system:authenticated'] },
    options: object && fieldManager ? { fieldManager } : {},
  };
  for (const one of inForce) {
    const refusal = refusalBy(one, { request, object, oldObject });
    if (refusal) throw refusal;
  }
}
