import { deleteFrom, postpone, receiveFrom } from '../shared/aws/clients/queue.ts';
import { installedConfig, variable } from '../shared/aws/environment.ts';
import { queueUrl } from '../shared/aws/platform.ts';
import { count, createLog } from '../shared/aws/telemetry.ts';
import { textOf } from '../shared/notifications/message.ts';
import { sender, type Receiver } from '../shared/notifications/post.ts';
import { notifyHandler, type Channel } from './notify.ts';

function channel(name: string, open: Channel['open']): Channel {
  const url = queueUrl(`notify-${name}`);
  return {
    name,
    open,
    receive: (seconds) => receiveFrom(url, seconds),
    remove: (receipts) => deleteFrom(url, receipts),
    postpone: (receipts, seconds) => postpone(url, receipts, seconds),
  };
}

function channels(): Channel[] {
  const topic = channel('topic', async () => {
    const { publishTo } = await import('../shared/aws/clients/topic.ts');
    return (message) =>
      publishTo(variable('KUBETENDER_TOPIC_ARN'), message.subject, textOf(message));
  });
  const posted = (['slack', 'webhook'] satisfies Receiver[]).flatMap((receiver) => {
    const secret = installedConfig().aws.notifications?.[`${receiver}Secret`];
    if (!secret) return [];
    return channel(receiver, async () => {
      const { readSecret } = await import('../shared/aws/clients/secrets.ts');
      return sender(receiver, await readSecret(secret), `The secret ${secret}`);
    });
  });
  return [topic, ...posted];
}

export const handler = notifyHandler(channels, createLog('notify'), (name) =>
  count('NotificationsFailed', name, 1),
);
