import { isAbsolute, relative } from 'node:path';
import { pathToFileURL } from 'node:url';
import type { FindingRaised } from '../../../events/bus.ts';
import { reasons } from '../../../events/reasons/reasons.ts';
import { release } from '../../cluster/installation.ts';
import { repositoryOf, withSlashes } from '../files/git.ts';
import type { Account } from './coverage.ts';

const levels = { critical: 'error', warning: 'warning', info: 'note' };

const meanings = new Map<string, string>([
  ...Object.entries(reasons).map(([name, { meaning }]): [string, string] => [name, meaning]),
  ['UnknownImage', 'Something looks like an image or may bring one, and could not be judged.'],
  ['UnreadableFile', 'A file cannot be read, and may hold images.'],
]);

/** Code scanning wants paths from the top of the repository. */
function uriOf(file: string, top: string): string {
  const path = relative(top, file);
  if (path.startsWith('..') || isAbsolute(path)) return pathToFileURL(file).href;
  return withSlashes(path).split('/').map(encodeURIComponent).join('/');
}

/** A SARIF 2.1.0 log. */
export function sarifOf(findings: FindingRaised[], account: Account, isStrict: boolean): object {
  const top = repositoryOf('.') ?? '.';
  const result = (ruleId: string, level: string, text: string, file: string, startLine: number) =>
    ({
      ruleId,
      level,
      // Square brackets would start a link.
      message: { text: text.replace(/[[\]\\]/g, '\\$&') },
      locations: [
        {
          physicalLocation: { artifactLocation: { uri: uriOf(file, top) }, region: { startLine } },
        },
      ],
    }) as const;
  const results = [
    ...findings.map(({ reason, severity, message, details }) =>
      result(reason, levels[severity], message, String(details?.file), Number(details?.line)),
    ),
    ...account.unknown.map(({ file, line, message }) =>
      result('UnknownImage', isStrict ? 'warning' : 'note', message, file, line),
    ),
    ...account.unreadable.map((text) => {
      const [, file = '.', line = 1] = /^(.*?)(?::(\d+))?: /s.exec(text) ?? [];
      return result('UnreadableFile', 'error', text, file, Number(line));
    }),
  ];
  const rules = [...new Set(results.map(({ ruleId }) => ruleId))].map((id) => ({
    id,
    shortDescription: { text: meanings.get(id) },
  }));
  return {
    $schema: 'https://json.schemastore.org/sarif-2.1.0.json',
    version: '2.1.0',
    runs: [
      {
        tool: { driver: { name: 'kubetender', version: release, rules } },
        // GitHub rejects the whole log if this is false.
        invocations: [{ executionSuccessful: true }],
        results,
        properties: { coverage: account.coverage },
      },
    ],
  };
}
