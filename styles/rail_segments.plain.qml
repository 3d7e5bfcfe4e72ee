<!DOCTYPE qgis [
  <!ENTITY laid "status IS NOT 'rejected' AND presence IS NOT 'replaced'">
  <!ENTITY side "if(rail = 'left', -0.8, 0.8)">
  <!ENTITY spread_mm "(clamp(-8, coalesce(offset_m - &side;, 0), 8) + &side;) * max(0, 1.3 - 1000 / @map_scale)">
  <!ENTITY spread '<prop k="capstyle" v="flat"/><data_defined_properties><Option type="Map"><Option type="Map" name="properties">
    <Option type="Map" name="offset"><Option name="active" type="bool" value="true"/><Option name="type" type="int" value="3"/>
      <Option name="expression" type="QString" value="&spread_mm;"/></Option>
  </Option></Option></data_defined_properties>'>
]>
<qgis version="3.34.0" styleCategories="Symbology|Labeling" labelsEnabled="0">
  <!-- Beyond 1:770, tracks and rails are drawn further apart than they lie, so that each stays visible. -->
  <renderer-v2 type="RuleRenderer">
    <rules>
      <rule symbol="0" label="Rail" filter="&laid;"/>
    </rules>
    <symbols>
      <symbol name="0" type="line"><layer class="SimpleLine" pass="0"><prop k="line_color" v="#b4b4b4"/><prop k="line_width" v="1"/>&spread;</layer></symbol>
    </symbols>
  </renderer-v2>
</qgis>
