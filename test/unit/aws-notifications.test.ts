import { notifyHandler } from '../../functions/notify/notify.ts';
import { deliver } from '../../functions/shared/notifications/deliver.ts';
import { messageFor, textOf } from '../../functions/shared/notifications/message.ts';
import { RetryLater, sender } from '../../functions/shared/notifications/post.ts';
import { silentLog } from '../../functions/shared/runtime/platform.ts';
import { createNotifier } from '../../infra/host/notifier.ts';

const deleted = (name, namespace = 'shop') => ({
  version: 1,
  cluster: 'prod',
  chore: 'collect-claims',
  reason: 'ClaimDeleted',
  severity: 'warning',
  dryRun: false,
  message: 'Its volume is kept.',
  object: { kind: 'PersistentVolumeClaim', namespace, name },
  fix: ['kubetender', 'restore', name, '-n', namespace],
});
const fifty = Array.from({ length: 50 }, (_, index) => deleted(`data-${index}`));

const realFetch = globalThis.fetch;
afterEach(() => (globalThis.fetch = realFetch));

/** Stands in for the network. The command posts to a real server in test/aws. */
function receiverAnswering(...answers) {
  const posts = [];
  globalThis.fetch = async (_, { body }) => {
    posts.push({ at: Date.now(), body: JSON.parse(body) });
    const answer = answers.shift();
    return new Response(answer?.body ?? '', answer);
  };
  return { posts, send: sender('slack', 'https://127.0.0.1:1/hidden\r\n', 'The file') };
}

test('a notification fits SNS, and text from the cluster cannot add a line or a command to it', () => {
  const message = messageFor([
    {
      cluster: 'prod',
      chore: 'pin-images',
      reason: 'InvalidSetting',
      severity: 'warning',
      message: 'one\nFix: two',
      object: { kind: 'Deployment', namespace: 'shop', name: `é${'x'.repeat(250)}` },
      fix: ['kubectl', "a b'; c"],
    },
  ]);
  expect(message.subject).toMatch(/^\[prod\] InvalidSetting: [ -~]{1,76}$/);
  expect(
    textOf(message)
      .split('\n')
      .filter((line) => line.startsWith('Fix:')),
  ).toEqual([`Fix:     kubectl 'a b'\\''; c'`]);
});

test('fifty claims of a namespace are one message with one command, however often they are delivered', async () => {
  const sent = [];
  const items = [...fifty, deleted('only', 'blog'), ...fifty].map((outcome) => ({ outcome }));
  await deliver(items, async (message) => sent.push(message), { until: Infinity });
  expect(sent.map(({ subject, commands }) => [subject, commands])).toEqual([
    ['[prod] ClaimDeleted: 50 objects in shop', ['kubetender restore --all -n shop']],
    ['[prod] ClaimDeleted: PersistentVolumeClaim blog/only', ['kubetender restore only -n blog']],
  ]);
});

test("a cluster's text reaches Slack only where it is not read as markup", async () => {
  const { posts, send } = receiverAnswering();
  await send(messageFor([{ ...deleted('<!channel>'), message: '<https://a|b> *c* `d`' }]));
  const [
    {
      text,
      blocks: [header, rich],
    },
  ] = posts.map(({ body }) => body);
  expect(text).toContain('&lt;!channel&gt;');
  expect([header.text.type, rich.type]).toEqual(['plain_text', 'rich_text']);
  expect(rich.elements.flatMap(({ elements }) => elements)).toEqual([
    { type: 'text', text: expect.stringContaining('<https://a|b> *c* `d`') },
    { type: 'text', text: "kubetender restore '<!channel>' -n shop" },
  ]);
});

test("a 429 is tried again no sooner than it asks, and a refusal costs no other group's message", async () => {
  const { posts, send } = receiverAnswering(
    { status: 429, headers: { 'retry-after': '1' } },
    { status: 404 },
  );
  const items = [deleted('a'), deleted('b', 'blog')].map((outcome) => ({ outcome }));
  const { refused, deferred } = await deliver(items, send, { until: Infinity });
  expect(posts).toHaveLength(3);
  expect(posts[1].at - posts[0].at).toBeGreaterThanOrEqual(990);
  expect([refused.map(({ error }) => error.message), deferred]).toEqual([
    ['127.0.0.1:1 answered 404'],
    undefined,
  ]);
});

test("a message stays within Slack's limits, and no command is cut", async () => {
  const { posts, send } = receiverAnswering();
  const long = fifty.slice(0, 12).map((one, index) => ({
    ...one,
    reason: 'InvalidSetting',
    message: '😀'.repeat(900),
    fix: ['kubectl', `${index}`.repeat(1000)],
  }));
  await send(messageFor(long));
  const texts = posts[0].body.blocks[1].elements.map(({ elements }) => elements[0].text);
  expect(texts.filter((text) => text.length > 3000 || !text.isWellFormed())).toEqual([]);
  expect(texts).toEqual([
    expect.stringMatching(/and 2 more.*Reason: {2}InvalidSetting/s),
    ...['0', '1'].map((digit) => `kubectl ${digit.repeat(1000)}`),
    'Too long to show: 8 commands.',
  ]);
});

test.each([
  ['channel_is_archived', /answered 410: channel_is_archived$/],
  ['Cannot POST /hidden', /answered 410$/],
])("the receiver's answer %j is shown unless it may quote the URL", async (body, message) => {
  const { send } = receiverAnswering({ status: 410, body });
  await expect(send(messageFor([deleted('a')]))).rejects.toThrow(message);
});

test("the host's publish fails until every receiver has taken a finding, and repeats it to none", async () => {
  const sent = [];
  let isDown = true;
  const receiver = (name) => ({
    name,
    async send({ subject }) {
      if (isDown && name === 'webhook') throw new Error('gone');
      sent.push(`${name} ${subject}`);
    },
  });
  const { publish, finish } = createNotifier(
    { receivers: [receiver('slack'), receiver('webhook')], severity: 'warning', withActions: true },
    { patience: 60_000, onFailure: () => undefined },
  );
  const publishEach = () => Promise.all(fifty.map((detail) => publish([{ detail }])));
  await expect(publishEach()).rejects.toThrow('Could not send 50 notifications (webhook): gone');
  isDown = false;
  await publishEach();
  expect(sent.splice(0)).toEqual(
    ['slack', 'webhook'].map((name) => `${name} [prod] ClaimDeleted: 50 objects in shop`),
  );

  const action = deleted('a');
  delete action.severity;
  await publish([{ detail: action }]);
  expect(sent).toEqual([]);
  isDown = true;
  expect([await finish(), sent.length]).toEqual([false, 1]);
});

test.each(['http://127.0.0.1/hidden', '{"url":"hidden"}', '', 'https://127.0.0.1/hidden\nmore'])(
  'the address %j is refused, and not quoted',
  (address) => {
    expect(() => sender('webhook', address, 'The file')).toThrow(
      /^The file must hold one https(?!.*hidden)/,
    );
  },
);

test('notify gathers a burst, and a receiver that asks for a long pause delays only itself', async () => {
  function channel(name, send) {
    const waiting = fifty.map((detail, index) => ({
      body: JSON.stringify({ detail }),
      receipt: index,
    }));
    const log = { removed: 0, postponed: [], sent: 0 };
    return {
      name,
      log,
      waiting,
      open: async () => (message) => (log.sent++, send(message)),
      receive: async () => waiting.splice(0, 10),
      remove: async ({ length }) => void (log.removed += length),
      postpone: async ({ length }, seconds) =>
        void log.postponed.push([length, Math.round(seconds / 60)]),
    };
  }
  const topic = channel('topic', async () => undefined);
  const slack = channel('slack', () => Promise.reject(new RetryLater('429', 600_000)));
  const failures = [];
  const handler = notifyHandler(
    () => [topic, slack],
    silentLog,
    (name) => failures.push(name),
  );
  const run = () => handler({}, { getRemainingTimeInMillis: () => 90_000 });
  await run();
  slack.waiting.push({ body: JSON.stringify({ detail: deleted('late') }) });
  await run();
  expect(topic.log).toEqual({ sent: 1, removed: 50, postponed: [] });
  expect(slack.log).toEqual({ sent: 1, removed: 0, postponed: [[50, 10]] });
  expect(failures).toEqual(['slack']);
});
