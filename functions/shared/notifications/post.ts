import { second } from '../../../events/duration.ts';
import { counted } from '../chores/words.ts';
import { messageOf } from '../kubernetes/errors.ts';
import { valueAt } from '../kubernetes/json.ts';
import { waitAskedBy } from '../kubernetes/retry-after.ts';
import { kindOf, shortened, textOf, type Message } from './message.ts';

export type Send = (message: Message) => Promise<void>;

/** The receiver may take the message later. */
export class RetryLater extends Error {
  override name = 'RetryLater';
  /** How many milliseconds the receiver has asked for. */
  readonly after: number;

  constructor(message: string, after = 0) {
    super(message);
    this.after = after;
  }
}

/** Slack refuses a longer text in a block, and a whole message of a few times as much. */
const longestText = 3000;

function fitted(lines: string[]): string {
  const whole = lines.join('\n');
  if (whole.length <= longestText) return whole;
  const share = Math.floor(longestText / lines.length) - 1;
  return lines.map((line) => shortened(line, share)).join('\n');
}

/** The text elements of a rich text block are literal: Slack finds no markup or mention in them. */
function slackBody({ subject, lines, commands }: Message): object {
  const part = (type: string, text: string): object => ({
    type,
    elements: [{ type: 'text', text }],
  });
  // A command is shown whole or not at all: half of one may do something else.
  const shown = commands.filter(
    (_, index) => commands.slice(0, index + 1).join('').length <= longestText,
  );
  const left = commands.length - shown.length;
  const elements = [
    part('rich_text_section', fitted(lines)),
    ...shown.map((command) => part('rich_text_preformatted', command)),
    ...(left > 0
      ? [part('rich_text_section', `Too long to show: ${counted(left, 'command')}.`)]
      : []),
  ];
  return {
    text: subject.replaceAll('&', '&amp;').replaceAll('<', '&lt;').replaceAll('>', '&gt;'),
    mrkdwn: false,
    unfurl_links: false,
    unfurl_media: false,
    blocks: [
      { type: 'header', text: { type: 'plain_text', text: subject, emoji: false } },
      { type: 'rich_text', elements },
    ],
  };
}

function webhookBody(message: Message): object {
  const { subject, commands, outcomes } = message;
  const severity = outcomes[0] && kindOf(outcomes[0]);
  return { version: 1, subject, severity, text: textOf(message), commands, outcomes };
}

const bodies = { slack: slackBody, webhook: webhookBody };

export type Receiver = keyof typeof bodies;

/** Slack says why in a word, such as `channel_is_archived`. A page of errors may quote the URL. */
async function explanationIn(response: Response): Promise<string> {
  const text = (await response.text().catch(() => '')).trim();
  return /^[\w .,:-]{1,200}$/.test(text) ? `: ${text}` : '';
}

/** The URL is the secret, so no error quotes it. `source` says where it came from. */
export function sender(receiver: Receiver, address: string, source: string): Send {
  const url = URL.parse(address.trim());
  if (url?.protocol !== 'https:' || url.username || url.password || /\s/.test(address.trim()))
    throw new Error(`${source} must hold one https:// URL, with no user name, and nothing else`);
  return async (message) => {
    const response = await fetch(url, {
      method: 'POST',
      headers: { 'content-type': 'application/json', 'user-agent': 'kubetender' },
      body: JSON.stringify(bodies[receiver](message)),
      // A redirect would turn the POST into a GET, and its 200 into a message lost in silence.
      redirect: 'manual',
      signal: AbortSignal.timeout(10 * second),
    }).catch((error: unknown) => {
      const cause = messageOf(valueAt(error, 'cause') ?? error);
      throw new RetryLater(`${url.host} does not answer: ${cause}`);
    });
    if (response.ok) return response.body?.cancel();
    const problem = `${url.host} answered ${response.status}${await explanationIn(response)}`;
    if (response.status !== 429 && response.status < 500) throw new Error(problem);
    throw new RetryLater(problem, waitAskedBy(response.headers.get('retry-after')));
  };
}
