import type { ActionTaken, FindingRaised } from '../../../events/bus.ts';
import { counted, shellWord } from '../chores/words.ts';
import { describe, namespaceOf } from '../kubernetes/objects.ts';

/** A central bus hears of several accounts and regions, whose clusters may share a name. */
export type Outcome = (ActionTaken | FindingRaised) & { account?: string; region?: string };

/** Outcomes of one reason, in one namespace of one cluster. */
export type Group = [Outcome, ...Outcome[]];

/** Plain text. Each receiver must be told not to read it as markup. */
export interface Message {
  subject: string;
  lines: string[];
  commands: string[];
  outcomes: Outcome[];
}

const mostShown = 10;
const longestLine = 1000;

export function kindOf(outcome: Outcome): string {
  return 'severity' in outcome ? outcome.severity : 'action';
}

/** Outcomes with the same key go into one message. */
export function groupKey(outcome: Outcome): string {
  const { account, region, cluster, reason, object } = outcome;
  return JSON.stringify([account, region, cluster, reason, kindOf(outcome), namespaceOf(object)]);
}

const oneLine = (text: string): string =>
  text.replace(/[\p{Cc}\p{Zl}\p{Zp}\p{Bidi_Control}]/gu, ' ');

export function shortened(text: string, length: number): string {
  if (text.length <= length) return text;
  // Half of a surrogate pair is not valid text.
  return `${text.slice(0, length - 1).replace(/\p{Cs}$/u, '')}…`;
}

function commandsFor([first, ...others]: Group): string[] {
  const fixes =
    first.reason === 'ClaimDeleted' && others.length > 0
      ? [['kubetender', 'restore', '--all', '-n', first.object.namespace]]
      : [first, ...others].slice(0, mostShown).flatMap(({ fix }) => (fix ? [fix] : []));
  return [...new Set(fixes.map((fix) => oneLine(fix.map(shellWord).join(' '))))];
}

export function messageFor(group: Group): Message {
  // Delivery is at least once.
  const distinct = new Map(group.map((one) => [`${describe(one.object)} ${one.message}`, one]));
  const [first = group[0], ...others] = distinct.values();
  const outcomes: Group = [first, ...others];
  const { cluster, chore, reason, object, account, region } = first;
  const objects = new Set(outcomes.map((one) => describe(one.object))).size;
  const where = namespaceOf(object) && ` in ${namespaceOf(object)}`;
  const subject = objects === 1 ? describe(object) : counted(objects, 'object') + where;
  const said =
    others.length === 0
      ? [shortened(first.message, longestLine)]
      : outcomes
          .slice(0, mostShown)
          .map((one) => shortened(`- ${describe(one.object)}: ${one.message}`, longestLine));
  if (outcomes.length > mostShown) said.push(`…and ${outcomes.length - mostShown} more.`);
  const lines = [
    ...said,
    '',
    `Cluster: ${cluster}${account && region ? ` (${account}, ${region})` : ''}`,
    `Object:  ${subject}`,
    `Reason:  ${reason} (${kindOf(first)}, from ${chore})`,
  ];
  return {
    // SNS refuses a subject of 100 characters or with a line break.
    subject: `[${cluster}] ${reason}: ${subject}`.replace(/[^ -~]/g, '?').slice(0, 99),
    lines: lines.map(oneLine),
    commands: commandsFor(outcomes),
    outcomes,
  };
}

/** The message as an email shows it. */
export function textOf({ lines, commands }: Message): string {
  return [...lines, ...commands.map((command) => `Fix:     ${command}`)].join('\n');
}
