import { readFile } from 'node:fs/promises';
import { Option, type Command } from 'commander';
import { stringify } from 'yaml';
import { configForCluster, type Config } from '../../../events/config/config.ts';
import { installNamespace } from '../../../events/names.ts';
import { everyChore } from '../../../events/routing.ts';
import { CredentialsError, messageOf } from '../../../functions/shared/kubernetes/errors.ts';
import { parseReference } from '../../../functions/shared/images/reference.ts';
import { hasAdmission } from '../../cluster/access.ts';
import { withoutAws, type PodOptions } from '../../cluster/in-cluster.ts';
import { clusterManifests, type ManifestOptions } from '../../cluster/manifests.ts';
import { configFrom } from '../config.ts';
import { connect } from '../connect.ts';
import { UsageError } from '../errors.ts';
import { withNotifyChoices, type NotifyFlags } from '../notify.ts';
import { examples, withContextFlags, type ClusterFlags } from '../options.ts';
import { print, printJson, progress } from '../terminal.ts';

interface Flags extends ClusterFlags, Pick<NotifyFlags, 'notifySeverity' | 'notifyActions'> {
  slackSecret?: string;
  webhookSecret?: string;
  cluster?: string;
  admissionUrl?: string;
  admissionCa?: string;
  inCluster?: boolean;
  image?: string;
  schedule?: string;
  output: 'yaml' | 'json';
}

/** With `--config`, or without a kubeconfig, no cluster is asked. */
async function sourceOf(flags: Flags): Promise<{ name?: string; config: Config }> {
  if (flags.config) return { config: await configFrom(flags) };
  const ofEveryChore = (config: Config): Config => ({ ...config, chores: everyChore });
  try {
    const { name, config, configSource } = await connect(flags);
    return { name, config: configSource === 'installed' ? config : ofEveryChore(config) };
  } catch (error) {
    if (!(error instanceof CredentialsError) || flags.kubeconfig || flags.context) throw error;
    progress(
      'There is no --config and no cluster to ask, so every chore is included, but for protect-objects.',
    );
    return { config: ofEveryChore(await configFrom(flags)) };
  }
}

function clusterOf({ clusters }: Config, asked: string | undefined): string {
  const names = clusters.map(({ name }) => name);
  const name = asked ?? (names.length > 1 ? undefined : (names[0] ?? 'default'));
  if (name !== undefined && (names.length === 0 || names.includes(name))) return name;
  throw new UsageError(`Pass --cluster with one of: ${names.join(', ')}.`);
}

async function admissionOf(flags: Flags, config: Config): Promise<ManifestOptions['admission']> {
  const { admissionUrl: url, admissionCa } = flags;
  if (url === undefined) {
    if (admissionCa) throw new UsageError('--admission-ca needs --admission-url.');
    return undefined;
  }
  if (!/^https:\/\/[^\s/?#@]+(?:\/[^\s?#]*)?\/admit\/[^\s/?#]+\/[^\s/?#]+$/.test(url)) {
    throw new UsageError('--admission-url takes https://HOST/admit/CLUSTER/SECRET, with no query.');
  }
  if (!hasAdmission(config)) {
    throw new UsageError(
      '--admission-url needs the chore pin-images or place-pods, and aws.admission left on.',
    );
  }
  if (!admissionCa) return { url };
  const ca = await readFile(admissionCa, 'utf8').catch((cause: unknown) => {
    throw new UsageError(`Cannot read ${admissionCa}: ${messageOf(cause)}`, { cause });
  });
  if (ca.includes('PRIVATE KEY') || !ca.includes('-----BEGIN CERTIFICATE-----')) {
    throw new UsageError(`${admissionCa} must hold certificates in PEM form, and no key.`);
  }
  return { url, ca };
}

function notificationsOf(flags: Flags): Required<Pick<PodOptions, 'secrets' | 'args'>> {
  const secrets = (['slack', 'webhook'] as const).flatMap((receiver) => {
    const given = flags[`${receiver}Secret`];
    if (given === undefined) return [];
    const [, name, key = 'url'] = /^([a-z0-9][a-z0-9.-]*)(?:\/([\w.-]+))?$/.exec(given) ?? [];
    // It is not quoted, for the likely mistake is to pass the URL itself.
    if (!name) throw new UsageError(`--${receiver}-secret takes a Secret's NAME, or NAME/KEY.`);
    return [{ receiver, name, key }];
  });
  const args = [
    ...(flags.notifySeverity ? ['--notify-severity', flags.notifySeverity] : []),
    ...(flags.notifyActions ? ['--notify-actions'] : []),
  ];
  if (args.length > 0 && secrets.length === 0)
    throw new UsageError('There is no one to notify: pass --slack-secret or --webhook-secret.');
  return { secrets, args };
}

function podOf(flags: Flags): PodOptions | undefined {
  const { inCluster, image, schedule } = flags;
  const notifications = notificationsOf(flags);
  if (!inCluster) {
    if (image ?? schedule ?? notifications.secrets[0])
      throw new UsageError('--image, --schedule and the Secrets need --in-cluster.');
    return undefined;
  }
  if (!image)
    throw new UsageError('--in-cluster needs --image: the one you built from infra/Containerfile.');
  const parsed = parseReference(image);
  if ('problem' in parsed) throw new UsageError(`Cannot use --image: ${parsed.problem}.`);
  if (schedule && !/^(@[a-z]+|@every \S+|[\w*?,/-]+( +[\w*?,/-]+){4})$/.test(schedule)) {
    throw new UsageError(
      `Cannot use --schedule ${schedule}: expected cron's five fields in quotes, such as '*/15 * * * *'.`,
    );
  }
  return { image, schedule, ...notifications };
}

async function manifests(flags: Flags): Promise<void> {
  if ((flags.namespace ?? installNamespace) !== installNamespace) {
    throw new UsageError(
      `kubetender is always installed in the namespace ${installNamespace}, and serves the whole cluster. Leave out -n.`,
    );
  }
  const pod = podOf(flags);
  const source = await sourceOf(flags);
  const cluster = clusterOf(source.config, flags.cluster ?? source.name);
  const own = configForCluster(source.config, cluster);
  const config = pod ? withoutAws(own) : own;
  const admission = await admissionOf(flags, config);
  const items = clusterManifests({ cluster, config, admission, pod });
  if (flags.output === 'json') {
    printJson({ apiVersion: 'v1', kind: 'List', items });
    return;
  }
  // kubectl reads YAML 1.1, where a bare `no` or `on` is not a string.
  const options = { version: '1.1', aliasDuplicateObjects: false, lineWidth: 0 } as const;
  print(items.map((item) => stringify(item, options).trimEnd()).join('\n---\n'));
}

export function register(program: Command): void {
  withNotifyChoices(withContextFlags(program.command('manifests')))
    .description('print what a cluster needs: RBAC, configuration, and a webhook or a pod')
    .addOption(
      new Option('--in-cluster', 'add one pod that runs the chores').conflicts('admissionUrl'),
    )
    .option('--image <image>', "that pod's image")
    .addOption(new Option('--schedule [cron]', 'make it a CronJob that sweeps').preset('0 * * * *'))
    .option('--slack-secret <name[/key]>', "the Secret with the pod's Slack URL (default key: url)")
    .option('--webhook-secret <name[/key]>', "the Secret with its webhook's URL")
    .addOption(new Option('-n, --namespace <name>').hideHelp())
    .option('--cluster <name>', 'which cluster of the configuration')
    .option('--admission-url <url>', 'add the webhook: https://HOST/admit/CLUSTER/SECRET')
    .option('--admission-ca <file>', "the webhook's certificate authority, if it is a private one")
    .addOption(
      new Option('-o, --output <format>', 'the output format')
        .choices(['yaml', 'json'])
        .default('yaml'),
    )
    .addHelpText(
      'after',
      examples(
        'kubetender manifests --in-cluster --image registry.example.com/kubetender:1 | kubectl apply -f -',
        'kubetender manifests --config cdk.json --cluster prod | kubectl apply -f -',
      ),
    )
    .action(manifests);
}
