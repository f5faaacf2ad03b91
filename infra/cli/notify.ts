import { Option, type Command } from 'commander';
import type { Config } from '../../events/config/config.ts';
import { minute } from '../../events/duration.ts';
import { severities, type Severity } from '../../events/reasons/reason.ts';
import { messageOf } from '../../functions/shared/kubernetes/errors.ts';
import { sender } from '../../functions/shared/notifications/post.ts';
import { createNotifier, type Notifier, type Subscription } from '../host/notifier.ts';
import { UsageError } from './errors.ts';
import { readText } from './files/text.ts';
import { progress } from './terminal.ts';

export interface NotifyFlags {
  slackUrlFile?: string;
  webhookUrlFile?: string;
  notifySeverity?: Severity;
  notifyActions?: boolean;
}

/** What is sent, for the commands that say where to in their own way. */
export function withNotifyChoices(command: Command): Command {
  return command
    .addOption(
      new Option(
        '--notify-severity <severity>',
        'the mildest that is sent (default: warning)',
      ).choices(severities),
    )
    .option('--notify-actions', 'send actions too');
}

/** The URLs come from files, for a command line can be read by every user of the machine. */
export function withNotifyFlags(command: Command): Command {
  return withNotifyChoices(
    command
      .option(
        '--slack-url-file <file>',
        'send new findings to the Slack webhook named in this file',
      )
      .option('--webhook-url-file <file>', 'send them as JSON to the HTTPS URL in this file'),
  );
}

export async function subscriptionFrom(flags: NotifyFlags): Promise<Subscription> {
  const receivers: Subscription['receivers'] = [];
  for (const name of ['slack', 'webhook'] as const) {
    const file = flags[`${name}UrlFile`];
    if (file === undefined) continue;
    const { text } = await readText(file);
    try {
      receivers.push({ name, send: sender(name, text, file) });
    } catch (cause) {
      throw new UsageError(`${messageOf(cause)}.`, { cause });
    }
  }
  if (receivers.length === 0 && (flags.notifySeverity || flags.notifyActions))
    throw new UsageError('There is no one to notify: pass --slack-url-file or --webhook-url-file.');
  return {
    receivers,
    severity: flags.notifySeverity ?? 'warning',
    withActions: flags.notifyActions ?? false,
  };
}

/** For a command that ends. */
export async function notifierFor(flags: NotifyFlags, { dryRun }: Config): Promise<Notifier> {
  const subscription = await subscriptionFrom(flags);
  if (dryRun && subscription.receivers.length > 0) progress('A dry run sends no notifications.');
  return createNotifier(subscription, {
    patience: minute,
    onFailure: (_, message) => progress(message),
  });
}
