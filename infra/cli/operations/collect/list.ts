import { parse } from 'csv-parse/sync';
import * as z from 'zod';
import type { ObjectRef } from '../../../../events/bus.ts';
import { counted } from '../../../../functions/shared/chores/words.ts';
import { messageOf } from '../../../../functions/shared/kubernetes/errors.ts';
import { inputError } from '../../files/input-error.ts';
import { jsonStream } from '../../files/json.ts';
import { readText } from '../../files/text.ts';
import { columns as reportColumns } from '../../scan/report/csv-report.ts';

// Reads back the CSV or JSON that `claims` or `scan` wrote, after someone has deleted rows from it.

export interface Listed {
  cluster: string;
  /** For a volume, that of the claim that it had. */
  namespace: string;
  object: ObjectRef;
}

export interface List {
  rows: Listed[];
  /** What the file has that is not acted on. */
  notes: string[];
}

const origin = 'a list from "kubetender claims -o csv" or "-o json"';
const needed = ['type', 'cluster', 'namespace', 'kind', 'name', 'uid'];
const written = reportColumns.map((name) => name.toLowerCase());
/** `type` is that of a repeated header. */
const otherTypes = ['kept', 'finding', 'unseen', 'type'];
const namespacedKinds = ['PersistentVolumeClaim', 'VolumeSnapshot'];

const entrySchema = z.object({
  cluster: z.string().nullable(),
  namespace: z.string().optional(),
  object: z.object({
    kind: z.string(),
    namespace: z.string(),
    name: z.string().min(1),
    uid: z.string().optional(),
  }),
});

const reportSchema = z.object({
  storage: z.array(z.unknown()),
  claims: z.array(entrySchema).optional(),
});

function listedIn(entry: unknown, file: string, line: number): Listed {
  const { data, error } = entrySchema.safeParse(entry);
  if (data)
    return {
      cluster: data.cluster ?? '',
      namespace: data.namespace ?? data.object.namespace,
      object: data.object,
    };
  const field = error.issues[0]?.path.join('.') ?? '';
  throw inputError(file, line, `expected ${origin}, but an entry lacks ${field || 'its fields'}`);
}

/** A whole report, or what jq makes of its `storage`: an array, or one entry after another. */
function listInJson(text: string, file: string): List {
  const list: List = { rows: [], notes: [] };
  const stream = jsonStream(file, (value, line, { stack }) => {
    if (stack.length > 0) return;
    const { storage = [value].flat(), claims } = reportSchema.safeParse(value).data ?? {};
    const rows = storage.map((entry) => listedIn(entry, file, line));
    // A report has each claim twice, and to delete either is to spare it.
    const uids = claims && new Set(claims.map(({ object }) => object.uid));
    for (const row of rows) {
      const { kind, name, uid } = row.object;
      if (kind !== 'PersistentVolumeClaim' || !uids || uids.has(uid)) list.rows.push(row);
      else list.notes.push(`The claim ${name} stays, for it was deleted from "claims".`);
    }
  });
  stream.write(text);
  stream.end();
  return list;
}

/** The apostrophe is how the report keeps a spreadsheet from reading text as something else. */
const cellText = (cell = ''): string => cell.trim().replace(/^'/, '');

function recordsIn(text: string, delimiter: string, file: string): Record<string, string>[] {
  try {
    return parse(text, {
      delimiter,
      record_delimiter: ['\r\n', '\n', '\r'],
      relax_column_count: true,
      trim: true,
      // A remark may stand beside the table, under no heading.
      columns: (header: string[]) =>
        [...header, ''].map((name, index) => cellText(name).toLowerCase() || `no. ${index + 1}`),
      skip_records_with_empty_values: true,
    });
  } catch (error) {
    throw inputError(file, undefined, `is not CSV: ${messageOf(error)}`);
  }
}

function listedInRow(record: Record<string, string>, file: string): Listed | undefined {
  const cell = (column: string): string => cellText(record[column]);
  const [type, kind, name, uid] = [
    cell('type').toLowerCase(),
    cell('kind'),
    cell('name'),
    cell('uid'),
  ];
  // A sum or a remark below the table names nothing.
  if (otherTypes.includes(type) || name + uid === '') return undefined;
  if (type !== 'storage' || !kind || !name) {
    const problem = `the row of ${name || uid} needs the type "storage", a kind and a name`;
    throw inputError(file, undefined, `${problem}. To spare a disk, delete its whole row`);
  }
  const namespace = namespacedKinds.includes(kind) ? cell('namespace') : '';
  const object = { kind, namespace, name, uid: uid.toLowerCase() || undefined };
  return { cluster: cell('cluster'), namespace: cell('namespace'), object };
}

/** The table begins at its header, below any title. A spreadsheet's locale chooses the delimiter. */
function listInCsv(text: string, file: string): List {
  const header = /^(?=.*\bkind\b)(?=.*\bname\b).*?\b(?:kind|name)\b["' ]*([,;\t|])/im.exec(text);
  if (!header)
    throw inputError(file, undefined, `is neither JSON nor CSV with a header. Expected ${origin}`);
  const records = recordsIn(text.slice(header.index), header[1] ?? ',', file);
  const columns = new Set(records.flatMap((record) => Object.keys(record)));
  const missing = needed.filter((column) => records.length > 0 && !columns.has(column));
  if (missing.length > 0)
    throw inputError(file, undefined, `lacks the column ${missing.join(', ')}. Expected ${origin}`);
  const added = [...columns].filter(
    (column) => !written.includes(column) && records.some((record) => record[column]),
  );
  const kept = records.filter(({ type }) => cellText(type).toLowerCase() === 'kept');
  const keptUids = new Set(kept.flatMap(({ uid }) => cellText(uid).toLowerCase() || []));
  const rows = records.flatMap((record) => listedInRow(record, file) ?? []);
  return {
    rows: rows.filter(({ object }) => !keptUids.has(object.uid ?? '')),
    notes: [
      ...added.map((name) => `The column "${name}" is not read. To spare a disk, delete its row.`),
      ...(kept.length > 0
        ? [`Passed over: ${counted(kept.length, 'row')} of the type "kept".`]
        : []),
    ],
  };
}

export async function readList(file: string): Promise<List> {
  // Excel saves in the system's code page, which can differ only in cells that are not read.
  const { text } = await readText(file, { fatal: false });
  if (text.startsWith('PK\x03\x04'))
    throw inputError(file, undefined, 'is a workbook. Save it as CSV');
  return /^\s*[[{]/.test(text) ? listInJson(text, file) : listInCsv(text, file);
}
