# Writes OUTPUT, which defines embedded_files() over the architectures' folders in TABLES and the
# loose files in OWN. The bytes stay as they are, so the kernel pages in only those that are read.

file(GLOB_RECURSE generated RELATIVE ${TABLES} ${TABLES}/*.?sv)
list(FILTER generated INCLUDE REGEX /)
file(GLOB loose RELATIVE ${OWN} ${OWN}/*.?sv)

set(offset 0)
foreach(name IN LISTS loose generated)
  set(path ${OWN}/${name})
  if(name MATCHES /)
    set(path ${TABLES}/${name})
  endif()
  file(SIZE ${path} size)
  file(SHA1 ${path} hash)  # Compiler caches do not look into .incbin.
  string(APPEND bytes ".incbin \"${path}\" /* ${hash} */\n")
  string(APPEND index "      {\"${name}\", {bpfsamp_event_tables + ${offset}, ${size}}},\n")
  math(EXPR offset "${offset} + ${size}")
endforeach()

file(WRITE ${OUTPUT} "#include \"events/embedded_files.h\"

asm(R\"(.pushsection .rodata.event_tables, \"a\"
.globl bpfsamp_event_tables
.hidden bpfsamp_event_tables
bpfsamp_event_tables:
${bytes}.popsection)\");
extern \"C\" [[gnu::visibility(\"hidden\")]] const char bpfsamp_event_tables[];

std::vector<bpfsamp::events::EmbeddedFile> bpfsamp::events::embedded_files() {
  return {
${index}  };
}
")
