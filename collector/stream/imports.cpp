#include "stream/imports.h"

#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>

namespace gputime {
namespace {

struct Module {
  ElfW(Addr) base = 0, read_only_start = 0, read_only_end = 0;
  const ElfW(Sym) * symbols = nullptr;
  const char* names = nullptr;
};

// The slots are those of the module's global offset table, which may have been made read-only.
void redirect(const Module& module, ElfW(Addr) table, size_t table_bytes, Replacement replacement) {
  const auto* relocations = reinterpret_cast<const ElfW(Rela)*>(table);
  for (size_t i = 0; i < table_bytes / sizeof *relocations; i++) {
#if defined(__x86_64__)
    constexpr unsigned kCall = R_X86_64_JUMP_SLOT, kAddress = R_X86_64_GLOB_DAT;
#else
    constexpr unsigned kCall = R_AARCH64_JUMP_SLOT, kAddress = R_AARCH64_GLOB_DAT;
#endif
    const unsigned type = ELF64_R_TYPE(relocations[i].r_info);
    if (type != kCall && type != kAddress) continue;
    const char* name = module.names + module.symbols[ELF64_R_SYM(relocations[i].r_info)].st_name;
    void* const function = replacement(name);
    if (!function) continue;

    const ElfW(Addr) slot = module.base + relocations[i].r_offset, page_bytes = getpagesize();
    const ElfW(Addr) page = slot & ~(page_bytes - 1);
    const bool locked = slot >= module.read_only_start && page + page_bytes <= module.read_only_end;
    if (locked && mprotect(reinterpret_cast<void*>(page), page_bytes, PROT_READ | PROT_WRITE) != 0) continue;
    __atomic_store_n(reinterpret_cast<void**>(slot), function, __ATOMIC_RELAXED);
    if (locked) mprotect(reinterpret_cast<void*>(page), page_bytes, PROT_READ);
  }
}

void redirect_module(const dl_phdr_info* info, Replacement replacement) {
  Module module;
  module.base = info->dlpi_addr;
  const ElfW(Dyn)* entry = nullptr;
  for (int i = 0; i < info->dlpi_phnum; i++) {
    const ElfW(Phdr) & segment = info->dlpi_phdr[i];
    const ElfW(Addr) start = module.base + segment.p_vaddr;
    // The loader relocates the addresses in a dynamic section only if it is writable.
    if (segment.p_type == PT_DYNAMIC && (segment.p_flags & PF_W))
      entry = reinterpret_cast<const ElfW(Dyn)*>(start);
    if (segment.p_type == PT_GNU_RELRO) {
      module.read_only_start = start;
      module.read_only_end = start + segment.p_memsz;
    }
  }
  ElfW(Addr) values[DT_NUM] = {};
  for (; entry && entry->d_tag != DT_NULL; entry++) {
    if (entry->d_tag < DT_NUM) values[entry->d_tag] = entry->d_un.d_ptr;
  }
  if (!values[DT_SYMTAB] || !values[DT_STRTAB]) return;
  module.symbols = reinterpret_cast<const ElfW(Sym)*>(values[DT_SYMTAB]);
  module.names = reinterpret_cast<const char*>(values[DT_STRTAB]);
  redirect(module, values[DT_JMPREL], values[DT_PLTRELSZ], replacement);
  redirect(module, values[DT_RELA], values[DT_RELASZ], replacement);
}

}  // namespace

std::vector<std::string> loaded_libraries() {
  std::vector<std::string> paths;
  const auto add = [](dl_phdr_info* library, size_t, void* paths) {
    return static_cast<std::vector<std::string>*>(paths)->push_back(library->dlpi_name), 0;
  };
  dl_iterate_phdr(add, &paths);
  return paths;
}

void redirect_imports(Replacement replacement) {
  // Only modules that have finished loading: another thread may be in the middle of relocating any other.
  const auto list = [](dl_phdr_info* info, size_t, void* modules) {
    const std::string_view path = info->dlpi_name;
    if (path.empty() || path.find("/libpython") != path.npos)
      static_cast<std::vector<dl_phdr_info>*>(modules)->push_back(*info);
    return 0;
  };
  std::vector<dl_phdr_info> modules;
  dl_iterate_phdr(list, &modules);
  for (const dl_phdr_info& module : modules) redirect_module(&module, replacement);
}

}  // namespace gputime
