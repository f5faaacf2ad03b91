// Writes the parts of the docs that are tables in the code: the reasons, and the blockers.
import { readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { format } from 'prettier';
import { severities } from '../../events/reasons/reason.ts';
import { reasons } from '../../events/reasons/reasons.ts';
import { rows } from '../../functions/shared/storage/blockers.ts';
import { projectRoot } from './bundle.ts';

const sorted = Object.entries(reasons).sort(([one], [other]) => (one < other ? -1 : 1));

function table(severity: string | undefined): string {
  const rows = sorted
    .filter(([, reason]) => reason.severity === severity)
    .map(([name, { meaning }]) => `| \`${name}\` | ${meaning} |`);
  return ['| Reason | Meaning |', '| --- | --- |', ...rows].join('\n');
}

const page = `# Reasons

Every finding and every action has a reason. It is the same in the command's output, in Kubernetes
Events (\`kubectl describe\`) and on the bus, so it is what to filter and alert on.

A finding is something that a person should know. It is announced once, and again if its message
changes. One finding may have a lower severity than its reason, where it is only advice or is not
certain. An action is a write that kubetender made.

\`npm run docs\` writes this page from \`events/reasons/\`.

${severities.map((severity) => `## Findings: ${severity}\n\n${table(severity)}`).join('\n\n')}

## Actions

${table(undefined)}
`;

async function write(name: string, text: string): Promise<void> {
  await writeFile(join(projectRoot, 'docs', name), await format(text, { parser: 'markdown' }));
}

const blockers = [
  '| Reason | Stops |',
  '| --- | --- |',
  ...Object.values(rows).map(({ meaning, stops }) => `| ${meaning} | ${stops.join(', ')} |`),
].join('\n');
const disks = await readFile(join(projectRoot, 'docs/disks.md'), 'utf8');

await write('reasons.md', page);
await write('disks.md', disks.replace(/(?<=writes this table -->\n\n)(\|.*\n)+/, `${blockers}\n`));
