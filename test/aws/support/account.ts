import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { userOf } from '../../../events/names.ts';
import { choreNames } from '../../../events/routing.ts';
import { installerUser } from '../../../functions/shared/aws/names.ts';
import { startServer } from '../../../infra/host/server.ts';
import { startSandbox } from '../../../infra/sandbox/sandbox.ts';
import { kubetender } from '../../support/command.ts';
import { frugal, sharedCertificate as tls } from '../../support/frugal.ts';
import { deploy } from './deployment.ts';
import { startEks } from './eks.ts';
import { startGateway } from './gateway.ts';
import { awsTools, synthesize } from './synth.ts';

/** A stack deployed between moto and a real control plane. No custom resource has run yet. */
export async function startAccount(configFor, { start, updates = {} } = {}) {
  const folder = mkdtempSync(join(tmpdir(), 'kubetender-aws-'));
  const configFile = join(folder, 'config.json');
  const identities = new Map();
  const tools = await awsTools();
  const users = [...[...choreNames, 'sweep', 'admit'].map(userOf), installerUser];
  const sandbox = await startSandbox(frugal({ users }));
  const eks = await startEks(sandbox, identities);
  const routes = { admit: (request) => stack.functions.admit.invoke(request) };
  const api = await startServer({ tls, routes: () => routes });
  const config = configFor(sandbox);
  writeFileSync(configFile, JSON.stringify(config));
  const [{ main, ...others }, gateway] = await Promise.all([
    synthesize(folder, { main: config, ...updates }),
    startGateway(tools, identities, eks),
  ]);
  let stack;

  async function stopFunctions() {
    await stack?.rest();
    for (const lambda of Object.values(stack?.functions ?? {})) lambda.stop();
  }

  async function deployResult({ error, stacks }) {
    if (error) throw new Error(error);
    await stopFunctions();
    const apiEndpoint = `https://127.0.0.1:${api.port}`;
    const parts = { tools, gateway, eks, identities, sandbox, apiEndpoint, start };
    return (stack = await deploy(stacks[0], { ...parts, secrets: stack?.secrets }));
  }

  async function stop() {
    await stopFunctions();
    eks.stop();
    await Promise.all([sandbox.stop(), gateway.stop()]);
    await api.close();
    rmSync(folder, { recursive: true, force: true });
  }

  try {
    await deployResult(main);
  } catch (error) {
    await stop();
    throw error;
  }

  const logOf = (name) =>
    stack.functions[name].lines
      .filter((line) => line.startsWith('{'))
      .map((line) => JSON.parse(line));

  /** Each alarm that the metrics in a function's log would feed. */
  function alarmsFedBy(name) {
    const emitted = logOf(name).flatMap((line) =>
      (line._aws?.CloudWatchMetrics ?? []).map(({ Namespace, Dimensions: [names], Metrics }) =>
        [Namespace, Metrics[0].Name, names.map((one) => `${one}=${line[one]}`).sort()].join(),
      ),
    );
    return stack
      .all('CloudWatch::Alarm')
      .filter(({ Namespace, MetricName, Dimensions, Metrics }) => {
        const metric = Metrics?.[0].MetricStat.Metric ?? { Namespace, MetricName, Dimensions };
        const pairs = metric.Dimensions.map(({ Name, Value }) => `${Name}=${Value}`).sort();
        return emitted.includes([metric.Namespace, metric.MetricName, pairs].join());
      })
      .map(({ AlarmName }) => AlarmName);
  }

  const doctorEnv = { KUBECONFIG: sandbox.kubeconfig, AWS_ENDPOINT_URL: gateway.url };
  async function doctor(...words) {
    const { code, stdout, stderr } = await kubetender(['doctor', '-o', 'json', ...words], {
      env: doctorEnv,
    });
    if (!stdout) throw new Error(stderr);
    const checks = Object.fromEntries(
      JSON.parse(stdout).checks.map(({ name, ...rest }) => [name, rest]),
    );
    return { code, checks, stdout };
  }

  const roleOf = (name) => [...identities.values()].find((one) => one.name === name).roleArn;
  const parts = { folder, config, configFile, tls, identities, sandbox, eks, gateway, stack };
  /** Replaces the functions by those of one of `updates`. The test sends the custom resources' requests. */
  const update = (name) => deployResult(others[name]);
  return { ...parts, update, logOf, alarmsFedBy, doctor, roleOf, stop };
}
