import { InvalidArgumentError } from 'commander';
import type { LabelSelector } from '../../functions/shared/kubernetes/objects.ts';

type Requirement = NonNullable<LabelSelector['matchExpressions']>[number];

const term = /^(!?)\s*([\w./-]+)\s*(?:(==?|!=)\s*([\w.-]*)|\s(in|notin)\s*\(([\w\s.,-]+)\))?$/;

function requirementOf(text: string): Requirement {
  const [, not, key, sign, value = '', word, list] = term.exec(text.trim()) ?? [];
  const comparison = sign ?? word;
  if (!key || (not && comparison))
    throw new InvalidArgumentError(
      `Cannot read "${text}". Expected KEY=VALUE, KEY!=VALUE, KEY in (A,B), KEY notin (A,B), KEY or !KEY.`,
    );
  if (!comparison) return { key, operator: not ? 'DoesNotExist' : 'Exists' };
  const values = (list ?? value).split(',').map((one) => one.trim());
  return { key, operator: ['!=', 'notin'].includes(comparison) ? 'NotIn' : 'In', values };
}

/** Reads what kubectl's `-l` takes. */
export function parseSelector(text: string): LabelSelector {
  return { matchExpressions: text.split(/,(?![^(]*\))/).map(requirementOf) };
}
