import * as z from 'zod';
import { minute } from '../duration.ts';
import { settingKeys, settings, type SettingKey } from '../settings.ts';

export const namespaceGlob = z
  .string()
  .regex(/^[a-z0-9*?-]{1,63}$/, 'expected a namespace or a glob');

/** A default also reaches namespaces that exist already, so it must leave time to warn. */
function problemWithTeardown(text: string, isByNamespace: boolean): string | undefined {
  if (!isByNamespace)
    return 'teardown can be set only on a workload, on a namespace, or in namespaceDefaults';
  const request = settings.teardown.parse(text);
  const isFair =
    request?.when === 'never' || (request?.when === 'after' && request.milliseconds >= minute);
  return isFair ? undefined : 'expected disabled, or a duration of at least 1m, such as 7d';
}

function problemWith(key: SettingKey, text: string, isByNamespace: boolean): string | undefined {
  if (key === 'teardown') return problemWithTeardown(text, isByNamespace);
  if (settings[key].parse(text) === undefined) return `expected ${settings[key].accepts}`;
  if (key === 'collect-claims' && settings[key].parse(text)?.includes('when-unused')) {
    return 'when-unused is not allowed in defaults; set it on a namespace or a claim';
  }
  return undefined;
}

type Defaults = Partial<Record<SettingKey, string>>;

function settingsSchema(
  isByNamespace: boolean,
): z.ZodType<Defaults, Partial<Record<SettingKey, string | boolean>>> {
  return z
    .partialRecord(
      z.enum(settingKeys),
      z.union([z.string(), z.boolean().transform(String)], {
        error: ({ input }) => (input === null ? undefined : 'expected text, such as enabled or 7d'),
      }),
    )
    .superRefine((defaults, context) => {
      for (const key of settingKeys) {
        const text = defaults[key];
        const message = text === undefined ? undefined : problemWith(key, text, isByNamespace);
        if (message) context.addIssue({ code: 'custom', path: [key], message });
      }
    });
}

/** Settings for whatever neither the object nor its namespace sets, keyed without the prefix. */
export const defaultsSchema = settingsSchema(false);

export const namespaceDefaultsSchema = z
  .record(namespaceGlob, settingsSchema(true))
  .describe('Defaults for the namespaces that match a name or a glob. They win over `defaults`');
